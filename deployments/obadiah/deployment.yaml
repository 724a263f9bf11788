name: obadiah
timezone: Europe/Berlin
