ALTER TABLE server_tools ADD COLUMN instructions TEXT NOT NULL DEFAULT '';
