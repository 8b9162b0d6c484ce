-- What samples and the choice among definitions need to know.

SELECT;
