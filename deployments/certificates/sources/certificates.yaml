name: certificates
description: Every certificate in certs/, and each chain at its earliest expiry.
certificates:
  - certs/*.pem
  # - /etc/letsencrypt/live/*/fullchain.pem
signal: certificate.expired
warn:
  before: [30d, 7d, 1d]
  signal: certificate.expiring
