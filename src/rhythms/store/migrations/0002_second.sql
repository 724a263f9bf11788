-- Format 2 only adds to format 1. It rewrites no large table, and builds no index on one.
-- A new column is nullable or has a constant default, which the rows of format 1 then take.

-- The microseconds that it lay failed or cancelled before retries by hand. Its duration omits them.
ALTER TABLE rhythms_deliveries ADD COLUMN idle BIGINT;

-- Its one row is the oldest format whose code may run on this database. A release that finds a
-- newer format than its own looks here. Code of format 1 does not, and refuses any newer one.
CREATE TABLE rhythms_compatibility (oldest_format BIGINT NOT NULL);

INSERT INTO rhythms_compatibility VALUES (2);
