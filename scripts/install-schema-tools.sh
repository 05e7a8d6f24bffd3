#!/usr/bin/env bash
# Installs into .tools/ what `npm run test:schema` needs. It needs Python with venv.
set -euo pipefail
cd "$(dirname "$0")/.."

if [ ! -x .tools/schemathesis/bin/schemathesis ]; then
  python3 -m venv .tools/schemathesis
  .tools/schemathesis/bin/pip install --quiet --no-compile --disable-pip-version-check 'schemathesis==4.*'
fi
