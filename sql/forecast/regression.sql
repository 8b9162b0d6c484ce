-- Weighted least squares with a normal prior, for a dozen terms at most.

CREATE FUNCTION _pgdyno.dot(p_a float8[], p_b float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$ SELECT sum(a * b) FROM unnest(p_a, p_b) paired (a, b) $$;

-- p_a + p_times * p_b
CREATE FUNCTION _pgdyno.plus(p_a float8[], p_b float8[], p_times float8 DEFAULT 1) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$ SELECT ARRAY(SELECT a + p_times * b FROM unnest(p_a, p_b) paired (a, b)) $$;

-- The variance of p_x's dot product with a vector of that covariance.
CREATE FUNCTION _pgdyno.variance_along(p_x float8[], p_covariance float8[]) RETURNS float8
LANGUAGE sql IMMUTABLE AS $$
    SELECT greatest(0, sum(p_x[i] * p_covariance[i][j] * p_x[j]))
    FROM generate_subscripts(p_x, 1) i, generate_subscripts(p_x, 1) j
$$;

CREATE FUNCTION _pgdyno.matrix_times(p_matrix float8[], p_vector float8[]) RETURNS float8[]
LANGUAGE sql IMMUTABLE AS $$
    SELECT ARRAY(SELECT sum(p_matrix[i][j] * p_vector[j])
                 FROM generate_subscripts(p_vector, 1) i, generate_subscripts(p_vector, 1) j GROUP BY i ORDER BY i)
$$;

-- Gauss-Jordan in place. The matrix is positive definite, so no pivot is zero.
CREATE FUNCTION _pgdyno.inverse(p_matrix float8[]) RETURNS float8[]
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

-- Finds the factors that best satisfy the equations, and holds any negative one at zero. One that is held is never
-- set free again, so this only comes near to non-negative least squares. Each factor has an independent normal prior
-- with its mean in p_priors, and the share p_spread of that as its standard deviation. So a cost that no equation
-- has keeps that mean, and its variance widens the range of any forecast that has that cost.
--
-- With X the costs, y the seconds and W the inverse squares of their standard errors:
--   precision = X'WX + I / deviation^2,  moments = X'Wy + prior / deviation^2,  factors = precision^-1 moments
-- The covariance is the inverse of that precision, before any factor is held at zero.
CREATE FUNCTION _pgdyno.least_squares(p_equations _pgdyno.equation[], p_priors float8[], p_spread float8)
RETURNS _pgdyno.regression LANGUAGE plpgsql IMMUTABLE AS $$
DECLARE
    terms            int := cardinality((p_equations[1]).costs);
    precision_matrix float8[] := array_fill(0::float8, ARRAY[terms, terms]);
    moments          float8[] := '{}';
    equation         _pgdyno.equation;
    weight           float8;
    negative         int;
    result           _pgdyno.regression;
BEGIN
    FOR i IN 1..terms LOOP
        precision_matrix[i][i] := 1 / (p_spread * p_priors[i]) ^ 2;
        moments[i] := p_priors[i] * precision_matrix[i][i];
        FOREACH equation IN ARRAY p_equations LOOP
            weight := equation.costs[i] / equation.standard_error ^ 2;
            CONTINUE WHEN weight = 0;
            moments[i] := moments[i] + weight * equation.seconds;
            FOR j IN 1..terms LOOP
                precision_matrix[i][j] := precision_matrix[i][j] + weight * equation.costs[j];
            END LOOP;
        END LOOP;
    END LOOP;
    result.covariance := _pgdyno.inverse(precision_matrix);
    result.factors := _pgdyno.matrix_times(result.covariance, moments);

    -- The most negative factor is held at zero, and the others are found anew, until none is negative.
    LOOP
        negative := (SELECT i FROM generate_series(1, terms) i WHERE result.factors[i] < 0
                     ORDER BY result.factors[i] LIMIT 1);
        EXIT WHEN negative IS NULL;
        FOR j IN 1..terms LOOP
            precision_matrix[negative][j] := (j = negative)::int;
            precision_matrix[j][negative] := (j = negative)::int;
        END LOOP;
        moments[negative] := 0;
        result.factors := _pgdyno.matrix_times(_pgdyno.inverse(precision_matrix), moments);
    END LOOP;
    RETURN result;
END $$;
