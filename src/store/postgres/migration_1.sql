-- Times in these tables are the host's, in milliseconds since 1970. Only nodes use the server's clock.
CREATE TABLE wa_state (
    key text COLLATE "C" PRIMARY KEY,
    value bytea NOT NULL,
    expires_at bigint
);
CREATE INDEX ON wa_state (expires_at) WHERE expires_at IS NOT NULL;

CREATE TABLE wa_bindings (
    -- The account, the chat and the id.
    key text COLLATE "C" PRIMARY KEY,
    -- The session, the agent and any limits of its own, as JSON.
    value bytea NOT NULL,
    bound_at bigint NOT NULL,
    last_active_at bigint NOT NULL,
    -- Those limits again, for pruning. NULL where the account's apply.
    idle bigint,
    max_age bigint
);

CREATE TABLE wa_nodes (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text NOT NULL,
    expires_at timestamptz NOT NULL,
    wanted text[] NOT NULL,
    troubles jsonb NOT NULL DEFAULT '{}'
);

-- A lease is held while its node has not expired. Its epoch is the fence.
CREATE TABLE wa_leases (
    account text PRIMARY KEY,
    node bigint,
    epoch bigint NOT NULL DEFAULT 0
);

-- It is logged, because turns go on while the server recovers from a crash.
CREATE TABLE wa_locks (
    name text PRIMARY KEY,
    account text NOT NULL,
    epoch bigint NOT NULL,
    token bigint NOT NULL
);

-- It starts at the time, so that it is ahead of any appends in an export from an older database.
CREATE SEQUENCE wa_appends;
PERFORM setval('wa_appends', (extract(epoch FROM clock_timestamp()) * 1000000)::bigint);

-- Applies the steps of many callers in one transaction. Each caller's steps start with `begin`, and
-- give one result: 1 applied, 0 a condition did not hold, -1 the lease has moved on.
CREATE FUNCTION wa_write(steps jsonb, blobs bytea[]) RETURNS smallint[] LANGUAGE plpgsql AS $write$
DECLARE
    step record;
    results smallint[] := '{}';
    caller integer := 0;
    stored bytea;
BEGIN
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
    FOR step IN
        SELECT * FROM jsonb_to_recordset(steps)
            AS (op text, key text, blob integer, at bigint, bound_at bigint, idle bigint, max_age bigint)
    LOOP
        IF step.op = 'begin' THEN
            caller := caller + 1;
            results[caller] := 1;
        END IF;
        CONTINUE WHEN results[caller] <> 1;
        CASE step.op
        WHEN 'put' THEN
            INSERT INTO wa_state VALUES (step.key, blobs[step.blob], step.at)
            ON CONFLICT (key) DO UPDATE SET value = excluded.value, expires_at = excluded.expires_at;
        WHEN 'delete' THEN
            DELETE FROM wa_state WHERE key = step.key;
        WHEN 'begin' THEN
            NULL;
        WHEN 'fence' THEN
            -- The row stays locked, so the lease cannot move until this has committed.
            PERFORM FROM wa_leases WHERE account = step.key AND epoch = step.at FOR SHARE;
            IF NOT FOUND THEN results[caller] := -1; END IF;
        WHEN 'check' THEN
            -- This locks the row, or else inserts one. Even when that is deleted again, any other
            -- insert of the key waits for our commit.
            INSERT INTO wa_state VALUES (step.key, '') ON CONFLICT (key) DO UPDATE SET value = '' WHERE false;
            IF FOUND THEN
                DELETE FROM wa_state WHERE key = step.key;
            END IF;
            SELECT value INTO stored FROM wa_state WHERE key = step.key;
            IF stored IS DISTINCT FROM blobs[step.blob] THEN results[caller] := 0; END IF;
        WHEN 'append' THEN
            INSERT INTO wa_state
            VALUES (step.key || lpad(to_hex(nextval('wa_appends')), 16, '0') || chr(31), blobs[step.blob], step.at);
            PERFORM pg_notify('wa_channel', step.key);
        WHEN 'bind' THEN
            INSERT INTO wa_bindings VALUES (step.key, blobs[step.blob], step.bound_at, step.at, step.idle, step.max_age)
            ON CONFLICT (key) DO UPDATE SET (value, bound_at, last_active_at, idle, max_age) =
                (excluded.value, excluded.bound_at, excluded.last_active_at, excluded.idle, excluded.max_age);
        WHEN 'touch' THEN
            UPDATE wa_bindings SET last_active_at = greatest(last_active_at, step.at) WHERE key = step.key;
            IF NOT FOUND THEN results[caller] := 0; END IF;
        WHEN 'unbind' THEN
            DELETE FROM wa_bindings WHERE key = step.key;
            IF NOT FOUND THEN results[caller] := 0; END IF;
        END CASE;
    END LOOP;
    RETURN results;
END
$write$;
