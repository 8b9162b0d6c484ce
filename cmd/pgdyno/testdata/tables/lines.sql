-- Lines of C, from Debian's linux-source-6.1.
CREATE TABLE lines (file_id int, path text, number int, line text);
\copy lines FROM PROGRAM 'sh lines.sh'
VACUUM ANALYZE lines;
