#!/usr/bin/env bash
# Installs into .tools/ what `npm run test:interop` drives, and builds its Java and Go programs.
# It needs Java 17, Maven, Go, Python with venv, and either kcat or micromamba. With "java", it stops after Java's.
set -euo pipefail
cd "$(dirname "$0")/.."
tools=$PWD/.tools

if ! cmp -s test/interop/java/pom.xml "$tools/kafka/pom.xml"; then
  rm -rf "$tools/kafka"
  mvn --quiet --batch-mode -f test/interop/java/pom.xml dependency:copy-dependencies -DoutputDirectory="$tools/kafka/lib"
  cp test/interop/java/pom.xml "$tools/kafka/"
fi
javac -Xlint:all,-path,-processing,-classfile -Werror -cp "$tools/kafka/lib/*" -d "$tools/kafka/classes" test/interop/java/*.java
[ "${1:-}" != java ] || exit 0

if [ ! -x "$tools/kcat/bin/kcat" ] && ! command -v kcat >/dev/null; then
  micromamba create --yes --quiet --prefix "$tools/kcat" --override-channels --channel conda-forge kafkacat
fi
[ -x "$tools/kafka-python/bin/pip" ] || python3 -m venv "$tools/kafka-python"
"$tools/kafka-python/bin/pip" install --quiet --no-compile --disable-pip-version-check -r test/interop/python/requirements.txt
"$tools/kafka-python/bin/ruff" check --quiet --no-cache test/interop/python

cd test/interop/go
[ -z "$(gofmt -l .)" ] || { echo "Run gofmt in test/interop/go." >&2 && exit 1; }
go vet .
go build -o "$tools/go/clients" .
go test -c -vet=off -o "$tools/go/kgo.test" github.com/twmb/franz-go/pkg/kgo
