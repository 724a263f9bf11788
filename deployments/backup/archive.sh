#!/bin/sh
# Archives BACKUP_SOURCE as backups/DATE.tar.gz. A file gets that name only once it reads back whole.
set -eu
umask 077

archive="backups/$1.tar.gz"
mkdir -p backups
trap 'rm -f "$archive.partial"' EXIT
trap 'exit 143' TERM
# The shell makes the file. Left to tar, its gzip could make it after tar had failed and gone.
tar -czf - -C "${BACKUP_SOURCE:-data}" . > "$archive.partial"
tar -tzf "$archive.partial" > /dev/null
mv "$archive.partial" "$archive"
echo "$archive"
