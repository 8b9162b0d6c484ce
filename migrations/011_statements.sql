-- What the gate and a migration's script need to know of each statement.

SELECT;
