-- The packages of Debian 12 for amd64, with their dependencies and their files, from apt's lists. It needs
-- "apt-file update". Each line after "-- Judged" is a statement to judge, on the database as it is here.
CREATE TEMP TABLE field (package text, name text, value text);
\copy field FROM PROGRAM 'apt-cache dumpavail | tr ''\t\\'' ''  '' | awk -F'': '' -v OFS=''\t'' ''/^Package: / { p = $2 } /^(Section|Maintainer|Description|Depends|Installed-Size): / { print p, $1, $2 }'''
CREATE TEMP TABLE content (line text);
\copy content FROM PROGRAM '/usr/lib/apt/apt-helper cat-file /var/lib/apt/lists/*_bookworm_main_Contents-amd64* | tr ''\t\\'' ''  '' | tr -cd ''\n -~'''
CREATE TABLE package (id serial PRIMARY KEY, name text NOT NULL UNIQUE, section text, maintainer text, summary text, kilobytes text, files int);
CREATE TABLE dependency (package_id int NOT NULL REFERENCES package, place int, needs text, PRIMARY KEY (package_id, place));
CREATE TABLE file (id serial PRIMARY KEY, package_id int, path text NOT NULL, extension text, changed_at timestamptz);
CREATE TABLE removal (path text, removed_at timestamptz);
INSERT INTO package (name, section, maintainer, summary, kilobytes)
SELECT package, min(value) FILTER (WHERE name = 'Section'), min(value) FILTER (WHERE name = 'Maintainer'),
       min(value) FILTER (WHERE name = 'Description'), min(value) FILTER (WHERE name = 'Installed-Size')
FROM field GROUP BY package ORDER BY package;
INSERT INTO dependency
SELECT DISTINCT ON (id, place) id, place, btrim(needs)
FROM field JOIN package ON package.name = field.package, string_to_table(value, ',') WITH ORDINALITY listed (needs, place)
WHERE field.name = 'Depends' ORDER BY id, place;
INSERT INTO file (package_id, path)
SELECT id, rtrim(left(line, -length(owners))) FROM (SELECT line, split_part(line, ' ', -1) AS owners, row_number() OVER () AS place FROM content) parted
JOIN package ON name = split_part(owners, '/', -1) ORDER BY place;
CREATE INDEX file_by_package ON file (package_id);
CREATE INDEX ON file (path);
CREATE INDEX ON dependency (needs);
CREATE FUNCTION note_change() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF TG_OP = 'DELETE' THEN
        INSERT INTO removal VALUES (OLD.path, now());
        RETURN OLD;
    END IF;
    NEW.changed_at := now();
    RETURN NEW;
END $$;
CREATE TRIGGER note_change BEFORE UPDATE OR DELETE ON file FOR EACH ROW EXECUTE FUNCTION note_change();
-- Judged
ALTER TABLE file ALTER id TYPE bigint
ALTER TABLE dependency ALTER needs TYPE varchar(900)
ALTER TABLE file ADD depth int GENERATED ALWAYS AS (length(path) - length(replace(path, '/', ''))) STORED
ALTER TABLE file ADD FOREIGN KEY (package_id) REFERENCES package
ALTER TABLE file ADD CHECK (path !~ '//|^/')
ALTER TABLE file ALTER package_id SET NOT NULL
UPDATE file SET extension = 'gz' WHERE path LIKE '%.gz'
DELETE FROM file WHERE path LIKE 'usr/share/doc/%'
DO $$ BEGIN UPDATE dependency SET needs = split_part(needs, ' ', 1); END $$
CLUSTER file USING file_by_package
VACUUM FULL dependency
CREATE MATERIALIZED VIEW folder AS SELECT regexp_replace(path, '/[^/]*$', '') AS path, count(*) FROM file GROUP BY 1
