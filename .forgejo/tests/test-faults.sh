#!/usr/bin/env bash
# Kills, full disks and I/O errors that strace injects: the most delicate ones, and a seeded share.
set -euo pipefail
run() { bash "$(dirname "$0")/../../tests/faults/run.sh" syscalls::; }

# A commit that is in the log although it was never acknowledged.
FAULTS_ONLY=merge/running,merge-back/running FAULTS_CALL='fsync of .ht.sqlite-wal' run
FAULTS_ONLY=repair/wal FAULTS_CALL='fsync of metadata.sqlite-wal' run
FAULTS_ONLY=adopt/wal FAULTS_CALL='of heads' run
FAULTS_RUNS=200 FAULTS_SECONDS=30 run
