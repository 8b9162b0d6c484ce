-- A runner executes what a sweep asks for, so only the store's owner and its members may change
-- anything. The private schemas keep others out; this makes the refusal name the function.

REVOKE EXECUTE ON FUNCTION
    pgdyno.sweep, pgdyno.generate, pgdyno.pause, pgdyno.resume, pgdyno.cancel, pgdyno.extend, pgdyno.drop_sweep,
    pgdyno.add_target, pgdyno.remove_target
FROM PUBLIC;
