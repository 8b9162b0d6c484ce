-- Weighted least squares with a prior, for a dozen terms at most.

CREATE OR REPLACE FUNCTION _pgdyno.dot(p_a float8[], p_b float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT sum(a * b) FROM unnest(p_a, p_b) t (a, b) $$;

CREATE OR REPLACE FUNCTION _pgdyno.plus(p_a float8[], p_b float8[], p_times float8 DEFAULT 1) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY(SELECT a + p_times * b FROM unnest(p_a, p_b) t (a, b)) $$;

-- The variance of p_x's dot product with a vector of that covariance.
CREATE OR REPLACE FUNCTION _pgdyno.variance_along(p_x float8[], p_covariance float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(0, sum(p_x[i] * p_covariance[i][j] * p_x[j])) FROM generate_subscripts(p_x, 1) i, generate_subscripts(p_x, 1) j
$$;

-- Gauss-Jordan in place. The matrix is positive definite, so no pivot is zero.
CREATE OR REPLACE FUNCTION _pgdyno.inverse(p_matrix float8[]) RETURNS float8[]
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    size   int := array_length(p_matrix, 1);
    factor float8;
BEGIN
    FOR pivot IN 1..size LOOP
        factor := p_matrix[pivot][pivot];
        p_matrix[pivot][pivot] := 1;
        FOR j IN 1..size LOOP
            p_matrix[pivot][j] := p_matrix[pivot][j] / factor;
        END LOOP;
        FOR i IN 1..size LOOP
            factor := p_matrix[i][pivot];
            CONTINUE WHEN i = pivot OR factor = 0;
            p_matrix[i][pivot] := 0;
            FOR j IN 1..size LOOP
                p_matrix[i][j] := p_matrix[i][j] - factor * p_matrix[pivot][j];
            END LOOP;
        END LOOP;
    END LOOP;
    RETURN p_matrix;
END $$;

-- Finds factors, none negative, for which each row of p_x gives its p_y to within its p_error. Before
-- the data, each factor is believed to be p_prior, give or take as much again; so a term that no row
-- has keeps that value and that doubt.
CREATE OR REPLACE FUNCTION _pgdyno.least_squares(p_x float8[], p_y float8[], p_error float8[], p_prior float8,
    OUT factors float8[], OUT covariance float8[])
LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    size     int := array_length(p_x, 2);
    normal   float8[];
    moments  float8[];
    solver   float8[];
    negative int;
BEGIN
    SELECT array_agg(cells ORDER BY i), array_agg(moment ORDER BY i) INTO normal, moments
    FROM generate_series(1, size) i,
         LATERAL (SELECT ARRAY(SELECT sum(p_x[r][i] * p_x[r][j] / p_error[r] ^ 2) + (i = j)::int / p_prior ^ 2
                               FROM generate_series(1, size) j, generate_subscripts(p_y, 1) r GROUP BY j ORDER BY j)) n (cells),
         LATERAL (SELECT sum(p_x[r][i] * p_y[r] / p_error[r] ^ 2) + 1 / p_prior FROM generate_subscripts(p_y, 1) r) m (moment);
    covariance := _pgdyno.inverse(normal);
    solver := covariance;
    LOOP
        factors := ARRAY(SELECT sum(solver[i][j] * moments[j]) FROM generate_series(1, size) i, generate_series(1, size) j GROUP BY i ORDER BY i);
        negative := (SELECT i FROM generate_series(1, size) i WHERE factors[i] < 0 ORDER BY factors[i] LIMIT 1);
        EXIT WHEN negative IS NULL;
        -- That factor is held at zero, and the others are found anew.
        FOR j IN 1..size LOOP
            normal[negative][j] := (j = negative)::int;
            normal[j][negative] := (j = negative)::int;
        END LOOP;
        moments[negative] := 0;
        solver := _pgdyno.inverse(normal);
    END LOOP;
END $$;
