-- Polish word forms in the dictionary's order, from Debian's wpolish.
CREATE EXTENSION IF NOT EXISTS pg_trgm;
CREATE TABLE words (id int GENERATED ALWAYS AS IDENTITY, word text);
\copy words (word) FROM '/usr/share/dict/polish' (ENCODING 'UTF8')
VACUUM ANALYZE words;
