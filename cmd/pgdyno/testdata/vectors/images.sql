-- Fashion-MNIST has 10,000 more images for tests, which are not in the table.
\ir ../tables/images.sql
ALTER TABLE images RENAME TO items;
ALTER TABLE items RENAME pixels TO embedding;
TRUNCATE printed;
\copy printed FROM PROGRAM 'zcat /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz | od -An -v -tu1 -j16 -w784'
CREATE TABLE questions AS
SELECT array_remove(string_to_array(pixels, ' '), '')::real[]::vector(784) AS embedding FROM printed LIMIT 500;
