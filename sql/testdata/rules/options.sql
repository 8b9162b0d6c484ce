-- Options join any clause.
SELECT _pgdyno.with_options(clause, '{"(m,8)"}')
FROM (VALUES ($$(a)$$),
             ($$(a, b) INCLUDE (c) TABLESPACE t$$),
             ($$(a)with(M=1,x='a,b')where(f(a,b))$$),
             ($$(f('with', "where")) WHERE a > timestamp with time zone '1'$$)) given (clause);

-- The numbers of lists to try.
SELECT rows, (SELECT string_agg(options[1].value, ',') FROM _pgdyno.options_to_try(_pgdyno.traits('ivfflat'), rows))
FROM unnest('{100, 12e4, 1e6, 2e7, 1e12}'::numeric[]) rows;
