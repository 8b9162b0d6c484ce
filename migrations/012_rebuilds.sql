-- What the scripts of a rebuild need to know.

SELECT;
