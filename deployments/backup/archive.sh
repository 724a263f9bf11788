#!/bin/sh
# Archives BACKUP_SOURCE as backups/DATE.tar.gz. A file gets that name only once it reads back whole.
set -eu
umask 077

archive="backups/$1.tar.gz"
mkdir -p backups
trap 'rm -f "$archive.partial"' EXIT
tar -czf "$archive.partial" -C "${BACKUP_SOURCE:-data}" .
tar -tzf "$archive.partial" > /dev/null
mv "$archive.partial" "$archive"
echo "$archive"
