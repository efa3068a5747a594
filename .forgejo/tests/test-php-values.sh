#!/usr/bin/env bash
# Checks the value codecs and merges, byte for byte, against PHP's serialize and json_encode.
set -euo pipefail

if ! php -r 'exit(PHP_VERSION_ID >= 80100 ? 0 : 1);'; then
    echo "test-php-values: PHP 8.1 or later is needed (Debian: php-cli)" >&2
    exit 1
fi

cd "$(dirname "${BASH_SOURCE[0]}")/../.."
cargo test --locked --test php-values
