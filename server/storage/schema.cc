#include "server/storage/schema.h"

#include "absl/strings/str_cat.h"

namespace kiln {
namespace {

// Append; never edit one that was released. Older replicas run on while a newer one migrates, so a
// migration only adds, and gives a new column a default.
constexpr std::array kMigrations = {R"sql(
  CREATE TABLE identity (id TEXT NOT NULL);
  CREATE TABLE counters (name TEXT PRIMARY KEY, value BIGINT NOT NULL);

  CREATE TABLE files (
    digest TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    size BIGINT NOT NULL,
    last_used BIGINT NOT NULL,
    damaged BIGINT NOT NULL,
    blob TEXT NOT NULL
  );
  CREATE INDEX files_by_use ON files (last_used);
  -- Apart from files, which is updated and scanned far more often.
  CREATE TABLE file_parts (
    digest TEXT PRIMARY KEY REFERENCES files ON DELETE CASCADE,
    block_digests BYTEA NOT NULL,
    -- For a plan, an Offer with its segments.
    manifest BYTEA NOT NULL
  );

  -- It outlives its versions, so that no number is used twice.
  CREATE TABLE releases (name TEXT PRIMARY KEY, last_version BIGINT NOT NULL);
  CREATE TABLE members (
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    member TEXT NOT NULL,
    model TEXT NOT NULL REFERENCES files,
    -- A Member of service.proto.
    description BYTEA NOT NULL,
    signature TEXT NOT NULL,
    published BIGINT NOT NULL,
    PRIMARY KEY (name, version, member)
  );
  CREATE INDEX members_by_model ON members (model);
  CREATE TABLE tags (
    name TEXT NOT NULL,
    tag TEXT NOT NULL,
    version BIGINT NOT NULL,
    candidate BIGINT NOT NULL,
    percent BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    PRIMARY KEY (name, tag)
  );
  CREATE TABLE tag_history (
    name TEXT NOT NULL,
    tag TEXT NOT NULL,
    sequence BIGINT NOT NULL,
    version BIGINT NOT NULL,
    PRIMARY KEY (name, tag, sequence),
    FOREIGN KEY (name, tag) REFERENCES tags ON DELETE CASCADE
  );

  -- A request outlives its model's file: a hit does not need that.
  CREATE TABLE requests (
    key TEXT PRIMARY KEY,
    plan TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    model TEXT NOT NULL,
    device_class TEXT NOT NULL,
    device TEXT NOT NULL,
    options TEXT NOT NULL,
    -- A PlanQuery of service.proto.
    query BYTEA NOT NULL,
    check_key TEXT NOT NULL,
    code TEXT NOT NULL,
    compiler TEXT NOT NULL,
    tuned_kernels BIGINT NOT NULL,
    sequence BIGINT NOT NULL,
    demand BIGINT NOT NULL DEFAULT 0,
    pinned BIGINT NOT NULL DEFAULT 0,
    -- An enrolled device has promoted or proven the plan.
    settled BIGINT NOT NULL DEFAULT 0,
    -- The compiler version that has nothing more to propose.
    tuned_by TEXT NOT NULL DEFAULT ''
  );
  CREATE INDEX requests_by_plan ON requests (plan);
  CREATE INDEX requests_by_model ON requests (model, key);
  CREATE INDEX requests_by_class ON requests (device_class, key);

  -- One with neither a file nor a failure is pending.
  CREATE TABLE checks (
    key TEXT PRIMARY KEY,
    model TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    options BYTEA NOT NULL,
    file TEXT REFERENCES files ON DELETE CASCADE,
    failure TEXT NOT NULL DEFAULT '',
    is_given BIGINT NOT NULL DEFAULT 0,
    asked BIGINT NOT NULL
  );
  CREATE INDEX checks_by_model ON checks (model);
  CREATE INDEX checks_by_file ON checks (file);
  CREATE TABLE binaries (
    code TEXT NOT NULL,
    driver TEXT NOT NULL,
    file TEXT NOT NULL REFERENCES files ON DELETE CASCADE,
    PRIMARY KEY (code, driver)
  );
  CREATE INDEX binaries_by_file ON binaries (file);
  -- It outlives its plan's file, since a compile may give the same bytes again.
  CREATE TABLE verdicts (
    plan TEXT NOT NULL,
    driver TEXT NOT NULL,
    state TEXT NOT NULL,
    self_check TEXT NOT NULL,
    reason TEXT NOT NULL,
    PRIMARY KEY (plan, driver)
  );

  CREATE VIEW kept_requests AS
    SELECT * FROM requests WHERE pinned = 1 OR (settled = 1 AND model IN (SELECT model FROM members));
  CREATE VIEW kept_files AS
    SELECT model AS digest FROM members
    UNION ALL SELECT plan FROM kept_requests
    UNION ALL SELECT file FROM binaries WHERE code IN (SELECT code FROM kept_requests)
    UNION ALL SELECT file FROM checks WHERE file IS NOT NULL
      AND model IN (SELECT model FROM members)
      AND (is_given = 1 OR key IN (SELECT check_key FROM kept_requests));
  CREATE VIEW evictable_files AS
    SELECT * FROM files WHERE digest NOT IN (SELECT digest FROM kept_files);

  CREATE TABLE tuning_records (
    device_class TEXT NOT NULL,
    key TEXT NOT NULL,
    config BYTEA NOT NULL,
    time_us DOUBLE PRECISION NOT NULL,
    configs_tried BIGINT NOT NULL,
    PRIMARY KEY (device_class, key)
  );
  CREATE TABLE wrong_plans (digest TEXT PRIMARY KEY);
  CREATE TABLE leases (
    work TEXT PRIMARY KEY,
    -- Empty once it is released.
    holder TEXT NOT NULL,
    expires BIGINT NOT NULL,
    abandoned BIGINT NOT NULL
  );
  CREATE INDEX leases_by_holder ON leases (holder);

  CREATE TABLE drivers (
    driver TEXT NOT NULL,
    device_class TEXT NOT NULL,
    device TEXT NOT NULL,
    gpu_info BYTEA NOT NULL,
    last_seen BIGINT NOT NULL,
    PRIMARY KEY (device_class, driver)
  );
  CREATE TABLE device_reports (
    device_id TEXT NOT NULL,
    name TEXT NOT NULL,
    device_class TEXT NOT NULL,
    driver TEXT NOT NULL,
    version BIGINT NOT NULL,
    plan TEXT NOT NULL,
    latency_us DOUBLE PRECISION NOT NULL,
    failures TEXT NOT NULL,
    reported BIGINT NOT NULL,
    PRIMARY KEY (device_id, name)
  );
  CREATE INDEX device_reports_by_class ON device_reports (device_class, reported);

  CREATE TABLE tokens (
    name TEXT PRIMARY KEY,
    digest TEXT NOT NULL UNIQUE,
    role TEXT NOT NULL,
    created BIGINT NOT NULL
  );
  CREATE TABLE signing_keys (key TEXT PRIMARY KEY, secret TEXT NOT NULL, created BIGINT NOT NULL);
  CREATE TABLE audit_log (
    time BIGINT PRIMARY KEY,
    caller TEXT NOT NULL,
    action TEXT NOT NULL,
    request TEXT NOT NULL,
    outcome TEXT NOT NULL
  );
)sql",
                                    R"sql(
  -- A publisher's own self-check belongs to its version.
  CREATE TABLE given_checks (
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    member TEXT NOT NULL,
    -- A PlanOptions of service.proto.
    options BYTEA NOT NULL,
    file TEXT NOT NULL REFERENCES files,
    PRIMARY KEY (name, version, member, options),
    FOREIGN KEY (name, version, member) REFERENCES members ON DELETE CASCADE
  );
  CREATE INDEX given_checks_by_file ON given_checks (file);
  INSERT INTO given_checks
    SELECT name, version, member, options, file FROM members JOIN checks USING (model)
    WHERE is_given = 1 AND file IS NOT NULL ON CONFLICT DO NOTHING;
  -- The plan that an earlier compiler made, until a device has proven the present one.
  ALTER TABLE requests ADD COLUMN earlier_plan TEXT NOT NULL DEFAULT '';
  -- The tuning records that the plan was built from, if its check is of its kernels.
  ALTER TABLE requests ADD COLUMN records BYTEA;
  -- Versions that a rollback took away, with commas between them.
  ALTER TABLE tags ADD COLUMN withdrawn TEXT NOT NULL DEFAULT '';

  -- Blobs of this catalog that no file owns. The row of a purged one stays for a day.
  CREATE TABLE orphans (
    blob TEXT PRIMARY KEY,
    kind TEXT NOT NULL,
    purged BIGINT NOT NULL DEFAULT 0
  );
  -- Which plans outlast which. It holds for every model, so a new version's plans inherit it.
  CREATE TABLE seniority (
    device_class TEXT NOT NULL,
    options TEXT NOT NULL,
    first_asked BIGINT NOT NULL,
    -- A tuner or an admin has asked too.
    vouched BIGINT NOT NULL,
    PRIMARY KEY (device_class, options)
  );
  INSERT INTO seniority
    SELECT device_class, options, min(sequence), max(settled) FROM requests GROUP BY 1, 2;

  -- Each time that the catalog may have lost its latest changes, as through an import.
  CREATE TABLE restores (
    time BIGINT PRIMARY KEY,
    least_version BIGINT NOT NULL,
    -- While this is set, no client certificate but the importer's is accepted.
    suspends_certificates BIGINT NOT NULL,
    importer TEXT NOT NULL
  );
  ALTER TABLE tokens ADD COLUMN suspended BIGINT NOT NULL DEFAULT 0;
  -- The subject is ROLE:NAME, or the digest of a public key.
  CREATE TABLE revoked_certificates (subject TEXT PRIMARY KEY, revoked BIGINT NOT NULL);
  CREATE TABLE key_successions (
    key TEXT PRIMARY KEY,
    retired BIGINT NOT NULL,
    -- A Signed of service.proto.
    statement BYTEA NOT NULL
  );

  DROP VIEW evictable_files;
  DROP VIEW kept_files;
  DROP VIEW kept_requests;
  -- What only its publisher can replace.
  CREATE VIEW published_files AS
    SELECT model AS digest FROM members UNION ALL SELECT file FROM given_checks;
  CREATE VIEW kept_requests AS
    SELECT * FROM requests WHERE pinned = 1 OR (settled = 1 AND model IN (SELECT model FROM members));
  CREATE VIEW kept_files AS
    SELECT digest FROM published_files
    UNION ALL SELECT plan FROM kept_requests
    UNION ALL SELECT earlier_plan FROM kept_requests
    UNION ALL SELECT file FROM binaries WHERE code IN (SELECT code FROM kept_requests)
    UNION ALL SELECT file FROM checks WHERE file IS NOT NULL
      AND model IN (SELECT model FROM members) AND key IN (SELECT check_key FROM kept_requests);
  CREATE VIEW evictable_files AS
    SELECT * FROM files WHERE digest NOT IN (SELECT digest FROM kept_files);
)sql",
                                    R"sql(
  -- The large constants of plans, each stored once.
  CREATE TABLE segments (digest TEXT PRIMARY KEY, blob TEXT NOT NULL);
  -- What a plan's own blob leaves out of its file. It goes by the blob, which a repair replaces.
  CREATE TABLE plan_segments (
    blob TEXT NOT NULL,
    start BIGINT NOT NULL,
    size BIGINT NOT NULL,
    segment TEXT NOT NULL REFERENCES segments,
    PRIMARY KEY (blob, start)
  );
  CREATE INDEX plan_segments_by_segment ON plan_segments (segment);

  -- Here a size counts only the plan's share of each of its segments.
  CREATE VIEW stored_files AS
    SELECT digest, kind, last_used, size - CAST(coalesce(saved, 0) AS BIGINT) AS size
    FROM files LEFT JOIN (
      SELECT blob, sum(size - size / uses) AS saved FROM plan_segments
      JOIN (SELECT segment, count(*) AS uses FROM plan_segments GROUP BY segment) AS counts
      USING (segment) GROUP BY blob) AS savings USING (blob);
  DROP VIEW evictable_files;
  CREATE VIEW evictable_files AS
    SELECT * FROM stored_files WHERE digest NOT IN (SELECT digest FROM kept_files);
)sql",
                                    R"sql(
  -- The back ends of the request's device, the fastest first, with commas between them.
  ALTER TABLE requests ADD COLUMN ranking TEXT NOT NULL DEFAULT '';
)sql",
                                    R"sql(
  -- It takes over from device_reports, which an older replica may still change without a tally.
  CREATE TABLE device_histories (
    device_id TEXT NOT NULL,
    name TEXT NOT NULL,
    device_class TEXT NOT NULL,
    driver TEXT NOT NULL,
    version BIGINT NOT NULL,
    plan TEXT NOT NULL,
    latency_us DOUBLE PRECISION NOT NULL,
    failures TEXT NOT NULL,
    reported BIGINT NOT NULL,
    -- A History of stored.proto.
    history BYTEA NOT NULL,
    PRIMARY KEY (device_id, name)
  );
  CREATE INDEX device_histories_by_class ON device_histories (device_class, reported);
  CREATE INDEX device_histories_by_driver ON device_histories (driver, name);
  -- The sums of those histories, so that no view reads them.
  CREATE TABLE tallies (
    name TEXT NOT NULL,
    version BIGINT NOT NULL,
    device_class TEXT NOT NULL,
    driver TEXT NOT NULL,
    -- The name without its member.
    whole_name TEXT NOT NULL,
    runs BIGINT NOT NULL,
    failing BIGINT NOT NULL,
    -- It grows with every change.
    revision BIGINT NOT NULL,
    -- A Tally of stored.proto.
    sums BYTEA NOT NULL,
    PRIMARY KEY (name, version, device_class, driver)
  );
  CREATE INDEX tallies_by_tag ON tallies (whole_name, device_class, driver);
  CREATE INDEX tallies_in_use ON tallies (device_class, name, version) WHERE runs + failing > 0;

  -- The automatic rollout of the tag's candidate.
  CREATE TABLE rollouts (
    name TEXT NOT NULL,
    tag TEXT NOT NULL,
    state TEXT NOT NULL,
    -- A RolloutRules of admin.proto.
    rules BYTEA NOT NULL,
    PRIMARY KEY (name, tag),
    FOREIGN KEY (name, tag) REFERENCES tags ON DELETE CASCADE
  );
  -- A driver's part in that. Without a rollout, only those that stay on an earlier version.
  CREATE TABLE tag_drivers (
    name TEXT NOT NULL,
    tag TEXT NOT NULL,
    device_class TEXT NOT NULL,
    driver TEXT NOT NULL,
    state TEXT NOT NULL,
    stage BIGINT NOT NULL,
    share BIGINT NOT NULL,
    devices BIGINT NOT NULL,
    admitted BIGINT NOT NULL,
    stays_on BIGINT NOT NULL,
    changed BIGINT NOT NULL,
    -- An Evidence of admin.proto.
    evidence BYTEA NOT NULL,
    PRIMARY KEY (name, tag, device_class, driver),
    FOREIGN KEY (name, tag) REFERENCES tags ON DELETE CASCADE
  );
  -- The drivers that were held when the tag took a version, for a rollback to that version.
  CREATE TABLE past_holds (
    name TEXT NOT NULL,
    tag TEXT NOT NULL,
    version BIGINT NOT NULL,
    device_class TEXT NOT NULL,
    driver TEXT NOT NULL,
    stays_on BIGINT NOT NULL,
    PRIMARY KEY (name, tag, version, device_class, driver),
    FOREIGN KEY (name, tag) REFERENCES tags ON DELETE CASCADE
  );
  -- Each is a Decision of admin.proto that the webhook has yet to take.
  CREATE TABLE notices (time BIGINT PRIMARY KEY, decision BYTEA NOT NULL);

  CREATE INDEX drivers_by_device ON drivers (device, device_class, driver);
  CREATE INDEX revoked_certificates_by_time ON revoked_certificates (revoked, subject);
  CREATE INDEX drivers_by_digest ON drivers (driver);
  CREATE INDEX requests_by_model_and_class ON requests (model, device_class);
)sql"};

}  // namespace

std::span<const char* const> CatalogMigrations() { return kMigrations; }

absl::Status Migrate(Database& database, std::span<const char* const> migrations) {
  return database.Change([&](Sql& sql) {
    sql.RunScript("CREATE TABLE IF NOT EXISTS migrations (version BIGINT PRIMARY KEY)");
    auto version = static_cast<size_t>(sql.Number("SELECT max(version) FROM migrations"));
    if (version > migrations.size()) {
      return absl::FailedPreconditionError(absl::StrCat("the catalog has schema version ", version,
                                                        ", but this server knows versions up to ",
                                                        migrations.size()));
    }
    for (; version < migrations.size(); ++version) {
      sql.RunScript(migrations[version]);
      sql.Run("INSERT INTO migrations VALUES ($1)", version + 1);
    }
    return absl::OkStatus();
  });
}

}  // namespace kiln
