-- What a copy needs to know of its servers.

SELECT;
