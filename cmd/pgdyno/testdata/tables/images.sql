-- Zalando's Fashion-MNIST, from Debian's dataset-fashion-mnist: after a header, a byte for each of 784 pixels.
CREATE EXTENSION IF NOT EXISTS vector;
CREATE TEMPORARY TABLE printed (pixels text);
\copy printed FROM PROGRAM 'zcat /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz | od -An -v -tu1 -j16 -w784'
CREATE TABLE images AS
SELECT row_number() OVER () AS id, array_remove(string_to_array(pixels, ' '), '')::real[]::vector(784) AS pixels
FROM printed;
VACUUM ANALYZE images;
