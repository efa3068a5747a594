#!/usr/bin/env bash
# A seeded share of the power cuts on ext4 and XFS images, and their control. Needs root.
set -euo pipefail
FAULTS_RUNS=30 FAULTS_SECONDS=15 exec bash "$(dirname "$0")/../../tests/faults/run.sh" power::
