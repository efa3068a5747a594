#!/usr/bin/env bash
# A seeded share of the kills, full disks and I/O errors that strace injects.
set -euo pipefail
FAULTS_RUNS=250 FAULTS_SECONDS=50 exec bash "$(dirname "$0")/../../tests/faults/run.sh" syscalls::
