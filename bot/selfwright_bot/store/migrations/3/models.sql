-- Empty for the operator's default.
ALTER TABLE agents ADD COLUMN model TEXT NOT NULL DEFAULT '';

-- Those of tokens_in that were read from the prompt cache.
ALTER TABLE spending ADD COLUMN tokens_cached INTEGER NOT NULL DEFAULT 0;
