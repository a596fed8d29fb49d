--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: audit_log; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.audit_log (
    "time" bigint NOT NULL,
    caller text NOT NULL,
    action text NOT NULL,
    request text NOT NULL,
    outcome text NOT NULL
);


--
-- Name: binaries; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.binaries (
    code text NOT NULL,
    driver text NOT NULL,
    file text NOT NULL
);


--
-- Name: checks; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.checks (
    key text NOT NULL,
    model text NOT NULL,
    options bytea NOT NULL,
    file text,
    failure text DEFAULT ''::text NOT NULL,
    is_given bigint DEFAULT 0 NOT NULL,
    asked bigint NOT NULL
);


--
-- Name: counters; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.counters (
    name text NOT NULL,
    value bigint NOT NULL
);


--
-- Name: device_reports; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.device_reports (
    device_id text NOT NULL,
    name text NOT NULL,
    device_class text NOT NULL,
    driver text NOT NULL,
    version bigint NOT NULL,
    plan text NOT NULL,
    latency_us double precision NOT NULL,
    failures text NOT NULL,
    reported bigint NOT NULL
);


--
-- Name: drivers; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.drivers (
    driver text NOT NULL,
    device_class text NOT NULL,
    device text NOT NULL,
    gpu_info bytea NOT NULL,
    last_seen bigint NOT NULL
);


--
-- Name: files; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.files (
    digest text NOT NULL,
    kind text NOT NULL,
    size bigint NOT NULL,
    last_used bigint NOT NULL,
    damaged bigint NOT NULL,
    blob text NOT NULL
);


--
-- Name: members; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.members (
    name text NOT NULL,
    version bigint NOT NULL,
    member text NOT NULL,
    model text NOT NULL,
    description bytea NOT NULL,
    signature text NOT NULL,
    published bigint NOT NULL
);


--
-- Name: requests; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.requests (
    key text NOT NULL,
    plan text NOT NULL,
    model text NOT NULL,
    device_class text NOT NULL,
    device text NOT NULL,
    options text NOT NULL,
    query bytea NOT NULL,
    check_key text NOT NULL,
    code text NOT NULL,
    compiler text NOT NULL,
    tuned_kernels bigint NOT NULL,
    sequence bigint NOT NULL,
    demand bigint DEFAULT 0 NOT NULL,
    pinned bigint DEFAULT 0 NOT NULL,
    settled bigint DEFAULT 0 NOT NULL,
    tuned_by text DEFAULT ''::text NOT NULL
);


--
-- Name: kept_requests; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.kept_requests AS
 SELECT requests.key,
    requests.plan,
    requests.model,
    requests.device_class,
    requests.device,
    requests.options,
    requests.query,
    requests.check_key,
    requests.code,
    requests.compiler,
    requests.tuned_kernels,
    requests.sequence,
    requests.demand,
    requests.pinned,
    requests.settled,
    requests.tuned_by
   FROM public.requests
  WHERE ((requests.pinned = 1) OR ((requests.settled = 1) AND (requests.model IN ( SELECT members.model
           FROM public.members))));


--
-- Name: kept_files; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.kept_files AS
 SELECT members.model AS digest
   FROM public.members
UNION ALL
 SELECT kept_requests.plan AS digest
   FROM public.kept_requests
UNION ALL
 SELECT binaries.file AS digest
   FROM public.binaries
  WHERE (binaries.code IN ( SELECT kept_requests.code
           FROM public.kept_requests))
UNION ALL
 SELECT checks.file AS digest
   FROM public.checks
  WHERE ((checks.file IS NOT NULL) AND (checks.model IN ( SELECT members.model
           FROM public.members)) AND ((checks.is_given = 1) OR (checks.key IN ( SELECT kept_requests.check_key
           FROM public.kept_requests))));


--
-- Name: evictable_files; Type: VIEW; Schema: public; Owner: -
--

CREATE VIEW public.evictable_files AS
 SELECT files.digest,
    files.kind,
    files.size,
    files.last_used,
    files.damaged,
    files.blob
   FROM public.files
  WHERE (NOT (files.digest IN ( SELECT kept_files.digest
           FROM public.kept_files)));


--
-- Name: file_parts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.file_parts (
    digest text NOT NULL,
    block_digests bytea NOT NULL,
    manifest bytea NOT NULL
);


--
-- Name: identity; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.identity (
    id text NOT NULL
);


--
-- Name: leases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.leases (
    work text NOT NULL,
    holder text NOT NULL,
    expires bigint NOT NULL,
    abandoned bigint NOT NULL
);


--
-- Name: migrations; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.migrations (
    version bigint NOT NULL
);


--
-- Name: releases; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.releases (
    name text NOT NULL,
    last_version bigint NOT NULL
);


--
-- Name: signing_keys; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.signing_keys (
    key text NOT NULL,
    secret text NOT NULL,
    created bigint NOT NULL
);


--
-- Name: tag_history; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tag_history (
    name text NOT NULL,
    tag text NOT NULL,
    sequence bigint NOT NULL,
    version bigint NOT NULL
);


--
-- Name: tags; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tags (
    name text NOT NULL,
    tag text NOT NULL,
    version bigint NOT NULL,
    candidate bigint NOT NULL,
    percent bigint NOT NULL,
    sequence bigint NOT NULL
);


--
-- Name: tokens; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tokens (
    name text NOT NULL,
    digest text NOT NULL,
    role text NOT NULL,
    created bigint NOT NULL
);


--
-- Name: tuning_records; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.tuning_records (
    device_class text NOT NULL,
    key text NOT NULL,
    config bytea NOT NULL,
    time_us double precision NOT NULL,
    configs_tried bigint NOT NULL
);


--
-- Name: verdicts; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.verdicts (
    plan text NOT NULL,
    driver text NOT NULL,
    state text NOT NULL,
    self_check text NOT NULL,
    reason text NOT NULL
);


--
-- Name: wrong_plans; Type: TABLE; Schema: public; Owner: -
--

CREATE TABLE public.wrong_plans (
    digest text NOT NULL
);


--
-- Data for Name: audit_log; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.audit_log ("time", caller, action, request, outcome) FROM stdin;
1798696612525887	anyone at 127.0.0.1	Publish	name: "net" members { model: "96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11" } change { }	NOT_FOUND
1798696612544225	anyone at 127.0.0.1	UploadFile	digest: "96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11" kind: "model"	OK
1798696612594607	anyone at 127.0.0.1	Publish	name: "net" members { model: "96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11" } change { }	OK
1798696612656895	anyone at 127.0.0.1	MoveTag	name: "net:stable" version: 1 change { }	OK
1798696612686676	anyone at 127.0.0.1	Publish	name: "net" members { model: "8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d" self_check: "57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114" check_options { priorities: PRIORITY_PRECISION priorities: PRIORITY_AUTO priorities: PRIORITY_AUTO } } change { }	NOT_FOUND
1798696612690824	anyone at 127.0.0.1	UploadFile	digest: "8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d" kind: "model"	OK
1798696612718676	anyone at 127.0.0.1	UploadFile	digest: "57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114" kind: "check"	OK
1798696612722880	anyone at 127.0.0.1	Publish	name: "net" members { model: "8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d" self_check: "57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114" check_options { priorities: PRIORITY_PRECISION priorities: PRIORITY_AUTO priorities: PRIORITY_AUTO } } change { }	OK
1798696617300128	anyone at 127.0.0.1	PinPlan	plan: "928a71f3710f12785e8649fd2b4d49d998ad1e8abaedbd220b6b4400fe7b0667" pinned: true	OK
1798696617372810	anyone at 127.0.0.1	CreateToken	name: "kept" role: "device"	OK
1798696617420909	anyone at 127.0.0.1	CreateToken	name: "revoked" role: "device"	OK
1798696617465623	anyone at 127.0.0.1	RevokeToken	name: "revoked"	OK
\.


--
-- Data for Name: binaries; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.binaries (code, driver, file) FROM stdin;
a7e37bf61955521e9d3d40865f43642b7dc525de6e94ac120e15ae41ffeb20e7	6ca6b603d6374f2fafd8fa626feb99f83e4c6db54de33f60d4b947e8b53609bc	9a41d0c0e410341335481dce18a2869dfb5b8b262b9971554c8f05743151070d
60e3aa28eefb8956a6425be7fe68c1500e0283ad083b30d40cb4af3c202db526	6ca6b603d6374f2fafd8fa626feb99f83e4c6db54de33f60d4b947e8b53609bc	fe6b4aabee2679191dfbe1d18e55d39c1ec388268b28fcc882c03b660ae3ef6a
\.


--
-- Data for Name: checks; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.checks (key, model, options, file, failure, is_given, asked) FROM stdin;
171e0f9398e6e3514ad9c3263acbcdb018aa4310c0b475a4b57c30aeca8fdc3b	96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11	\\x2a03020000	a8f81fa79b9ada4662f8caefcaf5389949012cd05909eedccf555c17c31677b9		0	1798696612611694
affea35d523eda03467659b09f776e5d61d81c20b34009af953e95a405c53fc7	8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d	\\x2a03020000	57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114		1	1798696612745874
\.


--
-- Data for Name: counters; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.counters (name, value) FROM stdin;
compiles	4
hits	18
sent_bytes	36241
evictions	0
\.


--
-- Data for Name: device_reports; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.device_reports (device_id, name, device_class, driver, version, plan, latency_us, failures, reported) FROM stdin;
\.


--
-- Data for Name: drivers; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.drivers (driver, device_class, device, gpu_info, last_seen) FROM stdin;
6ca6b603d6374f2fafd8fa626feb99f83e4c6db54de33f60d4b947e8b53609bc	17f3e84bb2a867c8685ee000f52a854231bca3717a766e7f0b41fe776d938ec4	gl llvmpipe (LLVM 15.0.6, 128 bits)	\\x240000004b47505500000000000016001a00050008000c001000060000000000140007001600000000010101ec000000c0000000500000001c000000000016003000040008000c0024001000140018001c00200016000000000400000080000010000000ffff0000ffff0000200000002000000000400000000000080000000000000000040000004800000028000000100000000400000003000000312e35000c0000004d6573612050726f6a65637400000000160000004f70656e474c20455320474c534c20455320332e32300000190000004f70656e474c20455320332e32204d6573612032322e332e36000000200000006c6c766d7069706520284c4c564d2031352e302e362c20313238206269747329000000000a0000004d6573612f582e6f72670000	1798696617503105
\.


--
-- Data for Name: file_parts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.file_parts (digest, block_digests, manifest) FROM stdin;
96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11	\\x96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11	\\x
a8f81fa79b9ada4662f8caefcaf5389949012cd05909eedccf555c17c31677b9	\\xa8f81fa79b9ada4662f8caefcaf5389949012cd05909eedccf555c17c31677b9	\\x
8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d	\\x8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d	\\x
57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114	\\x57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114	\\x
7bbf8635fa9451d417fed3a8686630104a4e2c6c4cd8ac0dd764db22ca9e49f0	\\x7bbf8635fa9451d417fed3a8686630104a4e2c6c4cd8ac0dd764db22ca9e49f0	\\x2240376262663836333566613934353164343137666564336138363836363330313034613465326336633463643861633064643736346462323263613965343966302a4510e02e1a40623064353761613032346564613139326534386162383635393835333065633036666539386331383039633437336131656534656139323766666463316461322a4808802f1080091a40663634663335333534383731616236303139343136316564626533363366373238386131326234393033616465623831613332653565623566333363333037642a480880381080011a4065613636343865303762353766393165306263326636323664376433656230616261333236653231363634343735306533383437303861386232313966653835
afef6f1948799ddc9ffb37e291a5bd6b7183f2287be0c0bd3ef2e41b622bdd9c	\\xafef6f1948799ddc9ffb37e291a5bd6b7183f2287be0c0bd3ef2e41b622bdd9c	\\x2240616665663666313934383739396464633966666233376532393161356264366237313833663232383762653063306264336566326534316236323262646439632a4510e03b1a40376237613961333261643432346638396630323432383162303465316432326664336366306132383665326463316638316363383235393064353336633331312a4808803c1080091a40663634663335333534383731616236303139343136316564626533363366373238386131326234393033616465623831613332653565623566333363333037642a480880451080011a4065613636343865303762353766393165306263326636323664376433656230616261333236653231363634343735306533383437303861386232313966653835
23232aa7c4faaad2170ee2874ce379d94ff4411ed1cdca4aa2a39aee1e10f8c6	\\x23232aa7c4faaad2170ee2874ce379d94ff4411ed1cdca4aa2a39aee1e10f8c6	\\x2240323332333261613763346661616164323137306565323837346365333739643934666634343131656431636463613461613261333961656531653130663863362a4510e02e1a40313137303535353531663736663363633033633133313532323536323233393234646163356435393937353833356564333138663733663232343065636633372a4808802f1080091a40616363643235373062623637636339323136313164633764666363346462393961326666666465323639366232393531306163656539383037393964333865362a480880381080011a4061623265613734613231623661613962353138386539653336316261613032323763636664656338333838636432663263613264616263373764663331366139
0a5709e48c66ac8df1f52df0b9028983be2d1b2f51e3094fb700f759e594ed5a	\\x0a5709e48c66ac8df1f52df0b9028983be2d1b2f51e3094fb700f759e594ed5a	\\x2240306135373039653438633636616338646631663532646630623930323839383362653264316232663531653330393466623730306637353965353934656435612a4510e03b1a40383161653763323562643637373139653538643830393666346264386334666334333337646135336532343333346661393964656131346439363662613434352a4808803c1080091a40616363643235373062623637636339323136313164633764666363346462393961326666666465323639366232393531306163656539383037393964333865362a480880451080011a4061623265613734613231623661613962353138386539653336316261613032323763636664656338333838636432663263613264616263373764663331366139
9a41d0c0e410341335481dce18a2869dfb5b8b262b9971554c8f05743151070d	\\x9a41d0c0e410341335481dce18a2869dfb5b8b262b9971554c8f05743151070d	\\x
1d79cbf6b463d1afb962c0a7f9682c3d109be7abe47de2be80d254ca0e81a9a3	\\x1d79cbf6b463d1afb962c0a7f9682c3d109be7abe47de2be80d254ca0e81a9a3	\\x2240316437396362663662343633643161666239363263306137663936383263336431303962653761626534376465326265383064323534636130653831613961332a4510b82e1a40363565303838633639346332616237346130316632383139653733396134663833656331316330323762636431396332626332646130343862376638653331632a4808c02e1080091a40616363643235373062623637636339323136313164633764666363346462393961326666666465323639366232393531306163656539383037393964333865362a4808c0371080011a4061623265613734613231623661613962353138386539653336316261613032323763636664656338333838636432663263613264616263373764663331366139
fe6b4aabee2679191dfbe1d18e55d39c1ec388268b28fcc882c03b660ae3ef6a	\\xfe6b4aabee2679191dfbe1d18e55d39c1ec388268b28fcc882c03b660ae3ef6a	\\x
928a71f3710f12785e8649fd2b4d49d998ad1e8abaedbd220b6b4400fe7b0667	\\x928a71f3710f12785e8649fd2b4d49d998ad1e8abaedbd220b6b4400fe7b0667	\\x2240393238613731663337313066313237383565383634396664326234643439643939386164316538616261656462643232306236623434303066653762303636372a4510b82e1a40313263633262613962333436626631343864363933353365316134336633306235346638366362663633623561643036636163316262323334333838366261322a4808c02e1080091a40663634663335333534383731616236303139343136316564626533363366373238386131326234393033616465623831613332653565623566333363333037642a4808c0371080011a4065613636343865303762353766393165306263326636323664376433656230616261333236653231363634343735306533383437303861386232313966653835
\.


--
-- Data for Name: files; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.files (digest, kind, size, last_used, damaged, blob) FROM stdin;
96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11	model	1471	1798696612591311	0	96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11.fbfa5b5b78115711.1798696612.5ec7e372d284
8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d	model	1471	1798696612712824	0	8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d.fbfa5b5b78115711.1798696612.932c4224cd91
23232aa7c4faaad2170ee2874ce379d94ff4411ed1cdca4aa2a39aee1e10f8c6	plan	7296	1798696615710518	0	23232aa7c4faaad2170ee2874ce379d94ff4411ed1cdca4aa2a39aee1e10f8c6.fbfa5b5b78115711.1798696613.c548a6f3f127
7bbf8635fa9451d417fed3a8686630104a4e2c6c4cd8ac0dd764db22ca9e49f0	plan	7296	1798696616292454	0	7bbf8635fa9451d417fed3a8686630104a4e2c6c4cd8ac0dd764db22ca9e49f0.fbfa5b5b78115711.1798696612.65ab4bf11786
9a41d0c0e410341335481dce18a2869dfb5b8b262b9971554c8f05743151070d	binaries	6660	1798696616292454	0	9a41d0c0e410341335481dce18a2869dfb5b8b262b9971554c8f05743151070d.fbfa5b5b78115711.1798696613.68db35ee947e
0a5709e48c66ac8df1f52df0b9028983be2d1b2f51e3094fb700f759e594ed5a	plan	8960	1798696617203380	0	0a5709e48c66ac8df1f52df0b9028983be2d1b2f51e3094fb700f759e594ed5a.fbfa5b5b78115711.1798696613.c4e8f9fa286c
1d79cbf6b463d1afb962c0a7f9682c3d109be7abe47de2be80d254ca0e81a9a3	plan	7232	1798696617196545	0	1d79cbf6b463d1afb962c0a7f9682c3d109be7abe47de2be80d254ca0e81a9a3.fbfa5b5b78115711.1798696616.20ff58c403e5
57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114	check	1984	1798696617202223	0	57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114.fbfa5b5b78115711.1798696612.f42735773a0d
928a71f3710f12785e8649fd2b4d49d998ad1e8abaedbd220b6b4400fe7b0667	plan	7232	1798696616953314	0	928a71f3710f12785e8649fd2b4d49d998ad1e8abaedbd220b6b4400fe7b0667.fbfa5b5b78115711.1798696616.e15a3762c4f2
a8f81fa79b9ada4662f8caefcaf5389949012cd05909eedccf555c17c31677b9	check	1384	1798696616956504	0	a8f81fa79b9ada4662f8caefcaf5389949012cd05909eedccf555c17c31677b9.fbfa5b5b78115711.1798696612.2ea91d70b5f1
afef6f1948799ddc9ffb37e291a5bd6b7183f2287be0c0bd3ef2e41b622bdd9c	plan	8960	1798696616957531	0	afef6f1948799ddc9ffb37e291a5bd6b7183f2287be0c0bd3ef2e41b622bdd9c.fbfa5b5b78115711.1798696612.84a5c6a1e544
fe6b4aabee2679191dfbe1d18e55d39c1ec388268b28fcc882c03b660ae3ef6a	binaries	6456	1798696617196545	0	fe6b4aabee2679191dfbe1d18e55d39c1ec388268b28fcc882c03b660ae3ef6a.fbfa5b5b78115711.1798696616.2902a7165e59
\.


--
-- Data for Name: identity; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.identity (id) FROM stdin;
fbfa5b5b78115711
\.


--
-- Data for Name: leases; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.leases (work, holder, expires, abandoned) FROM stdin;
\.


--
-- Data for Name: members; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.members (name, version, member, model, description, signature, published) FROM stdin;
net	1		96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11	\\x1240393666623761653432663739343166656233653062346562633132366133376665663736373336373733643536626636353263303634336636316663386431311a090a01781a0401040606	input 'x' float32 [1, 4, 6, 6]\noutput 'y' float32 [1, 3, 6, 6]\n	1798696612600486
net	2		8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d	\\x1240386139393666366431366336643361623533646664396638363862313263326139323633346562663230383164336265326564316438653366303832336132641a090a01781a0401040606	input 'x' float32 [1, 4, 6, 6]\noutput 'y' float32 [1, 3, 6, 6]\n	1798696612746416
\.


--
-- Data for Name: migrations; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.migrations (version) FROM stdin;
1
\.


--
-- Data for Name: releases; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.releases (name, last_version) FROM stdin;
net	2
\.


--
-- Data for Name: requests; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.requests (key, plan, model, device_class, device, options, query, check_key, code, compiler, tuned_kernels, sequence, demand, pinned, settled, tuned_by) FROM stdin;
44bed3b8a0d97979eb540ef546391acb6e0ee05a98bdf485c6730bd1682b79c4	1d79cbf6b463d1afb962c0a7f9682c3d109be7abe47de2be80d254ca0e81a9a3	8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d	17f3e84bb2a867c8685ee000f52a854231bca3717a766e7f0b41fe776d938ec4	gl llvmpipe (LLVM 15.0.6, 128 bits)	f32	\\x0a403861393936663664313663366433616235336466643966383638623132633261393236333465626632303831643362653265643164386533663038323361326412a802240000004b47505500000000000016001a00050008000c001000060000000000140007001600000000010101ec000000c0000000500000001c000000000016003000040008000c0024001000140018001c00200016000000000400000080000010000000ffff0000ffff0000200000002000000000400000000000080000000000000000040000004800000028000000100000000400000003000000312e35000c0000004d6573612050726f6a65637400000000160000004f70656e474c20455320474c534c20455320332e32300000190000004f70656e474c20455320332e32204d6573612032322e332e36000000200000006c6c766d7069706520284c4c564d2031352e302e362c20313238206269747329000000000a0000004d6573612f582e6f726700001a052a03020000220101	affea35d523eda03467659b09f776e5d61d81c20b34009af953e95a405c53fc7	60e3aa28eefb8956a6425be7fe68c1500e0283ad083b30d40cb4af3c202db526	2	1	1798696616179993	9	0	1	2
a8ba0285d288293ec9c163ecfcffc67187515d4e4e94aab9c25e36c0539c5a8f	afef6f1948799ddc9ffb37e291a5bd6b7183f2287be0c0bd3ef2e41b622bdd9c	96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11	d6c8e193571074a5dc9c89d605e2f4dd0c81622591b61b5098275d0e478cf063	gl conservative	f32 single buffer	\\x0a4039366662376165343266373934316665623365306234656263313236613337666566373637333637373364353662663635326330363433663631666338643131128801200000004b4750550000000014001800070008000c001000000000000000140014000000000000015800000040000000380000001400000010002000040008000c0018001000140010000000200000000010000004000000ffff0000ffff00000000000800000000000000000c000000636f6e7365727661746976650000000000000000000000001a0b080020012a030200003000220101	171e0f9398e6e3514ad9c3263acbcdb018aa4310c0b475a4b57c30aeca8fdc3b	44f4f28d9098f0672895dc4cf6fef14cf04452ec1f2b33dac3f5567be6936e49	2	0	1798696612938913	2	0	0	
b05170b45fc65d560bfb127be48f575805685fe23d0055e9638f7a7bcda8a497	928a71f3710f12785e8649fd2b4d49d998ad1e8abaedbd220b6b4400fe7b0667	96fb7ae42f7941feb3e0b4ebc126a37fef76736773d56bf652c0643f61fc8d11	17f3e84bb2a867c8685ee000f52a854231bca3717a766e7f0b41fe776d938ec4	gl llvmpipe (LLVM 15.0.6, 128 bits)	f32	\\x0a403936666237616534326637393431666562336530623465626331323661333766656637363733363737336435366266363532633036343366363166633864313112a802240000004b47505500000000000016001a00050008000c001000060000000000140007001600000000010101ec000000c0000000500000001c000000000016003000040008000c0024001000140018001c00200016000000000400000080000010000000ffff0000ffff0000200000002000000000400000000000080000000000000000040000004800000028000000100000000400000003000000312e35000c0000004d6573612050726f6a65637400000000160000004f70656e474c20455320474c534c20455320332e32300000190000004f70656e474c20455320332e32204d6573612032322e332e36000000200000006c6c766d7069706520284c4c564d2031352e302e362c20313238206269747329000000000a0000004d6573612f582e6f726700001a052a03020000220101	171e0f9398e6e3514ad9c3263acbcdb018aa4310c0b475a4b57c30aeca8fdc3b	60e3aa28eefb8956a6425be7fe68c1500e0283ad083b30d40cb4af3c202db526	2	1	1798696616663689	9	1	1	
3b78af32330e405c1cda27b59acdabfd8d51d24d16435a42fd82353f043317bf	0a5709e48c66ac8df1f52df0b9028983be2d1b2f51e3094fb700f759e594ed5a	8a996f6d16c6d3ab53dfd9f868b12c2a92634ebf2081d3be2ed1d8e3f0823a2d	d6c8e193571074a5dc9c89d605e2f4dd0c81622591b61b5098275d0e478cf063	gl conservative	f32 single buffer	\\x0a4038613939366636643136633664336162353364666439663836386231326332613932363334656266323038316433626532656431643865336630383233613264128801200000004b4750550000000014001800070008000c001000000000000000140014000000000000015800000040000000380000001400000010002000040008000c0018001000140010000000200000000010000004000000ffff0000ffff00000000000800000000000000000c000000636f6e7365727661746976650000000000000000000000001a0b080020012a030200003000220101	affea35d523eda03467659b09f776e5d61d81c20b34009af953e95a405c53fc7	44f4f28d9098f0672895dc4cf6fef14cf04452ec1f2b33dac3f5567be6936e49	2	0	1798696613227865	2	0	0	
\.


--
-- Data for Name: signing_keys; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.signing_keys (key, secret, created) FROM stdin;
bdc0855dfedf7790b64c3b301ac61f2259b1a156b55ef3c7cdd90ddc9fe2cec3	2b27a8436d9257e75ed1b2b8342beb740475d4acfda5c2a6c519d513d8ea605f	1798696612484641
\.


--
-- Data for Name: tag_history; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.tag_history (name, tag, sequence, version) FROM stdin;
net	latest	1798696612601643	1
\.


--
-- Data for Name: tags; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.tags (name, tag, version, candidate, percent, sequence) FROM stdin;
net	stable	1	0	0	1798696612659710
net	latest	2	0	0	1798696612747664
\.


--
-- Data for Name: tokens; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.tokens (name, digest, role, created) FROM stdin;
kept	ca372eedb498919f802a905a2ee3f702b06ba01de5e6f35d5b4fa12b1fd85438	device	1798696617375137
\.


--
-- Data for Name: tuning_records; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.tuning_records (device_class, key, config, time_us, configs_tried) FROM stdin;
17f3e84bb2a867c8685ee000f52a854231bca3717a766e7f0b41fe776d938ec4	launch	\\x31382e30	18.021656250000003	2
17f3e84bb2a867c8685ee000f52a854231bca3717a766e7f0b41fe776d938ec4	storage-2328ed392ea0faded39a71ea0d13f445	\\x74657874757265	117.9205	2
17f3e84bb2a867c8685ee000f52a854231bca3717a766e7f0b41fe776d938ec4	c27a8ba4c7e00a9c0497a45c3cdf573a	\\x743132382d6731783278322d6b316d316e312d6b316d316e312d6b316d316e31	119.924	2
17f3e84bb2a867c8685ee000f52a854231bca3717a766e7f0b41fe776d938ec4	near-c040224692f35292640c9f530f4e39cb	\\x743132382d6731783278322d6b316d316e312d6b316d316e312d6b316d316e31	119.924	2
\.


--
-- Data for Name: verdicts; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.verdicts (plan, driver, state, self_check, reason) FROM stdin;
23232aa7c4faaad2170ee2874ce379d94ff4411ed1cdca4aa2a39aee1e10f8c6	6ca6b603d6374f2fafd8fa626feb99f83e4c6db54de33f60d4b947e8b53609bc	proven	57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114	
7bbf8635fa9451d417fed3a8686630104a4e2c6c4cd8ac0dd764db22ca9e49f0	6ca6b603d6374f2fafd8fa626feb99f83e4c6db54de33f60d4b947e8b53609bc	proven	a8f81fa79b9ada4662f8caefcaf5389949012cd05909eedccf555c17c31677b9	
1d79cbf6b463d1afb962c0a7f9682c3d109be7abe47de2be80d254ca0e81a9a3	6ca6b603d6374f2fafd8fa626feb99f83e4c6db54de33f60d4b947e8b53609bc	proven	57c698d64c82e509a3a1a4d9c14521765737b9e7ba20b1994f5ef710d0dcc114	
928a71f3710f12785e8649fd2b4d49d998ad1e8abaedbd220b6b4400fe7b0667	6ca6b603d6374f2fafd8fa626feb99f83e4c6db54de33f60d4b947e8b53609bc	proven	a8f81fa79b9ada4662f8caefcaf5389949012cd05909eedccf555c17c31677b9	
\.


--
-- Data for Name: wrong_plans; Type: TABLE DATA; Schema: public; Owner: -
--

COPY public.wrong_plans (digest) FROM stdin;
\.


--
-- Name: audit_log audit_log_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.audit_log
    ADD CONSTRAINT audit_log_pkey PRIMARY KEY ("time");


--
-- Name: binaries binaries_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.binaries
    ADD CONSTRAINT binaries_pkey PRIMARY KEY (code, driver);


--
-- Name: checks checks_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.checks
    ADD CONSTRAINT checks_pkey PRIMARY KEY (key);


--
-- Name: counters counters_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.counters
    ADD CONSTRAINT counters_pkey PRIMARY KEY (name);


--
-- Name: device_reports device_reports_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.device_reports
    ADD CONSTRAINT device_reports_pkey PRIMARY KEY (device_id, name);


--
-- Name: drivers drivers_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.drivers
    ADD CONSTRAINT drivers_pkey PRIMARY KEY (device_class, driver);


--
-- Name: file_parts file_parts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.file_parts
    ADD CONSTRAINT file_parts_pkey PRIMARY KEY (digest);


--
-- Name: files files_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.files
    ADD CONSTRAINT files_pkey PRIMARY KEY (digest);


--
-- Name: leases leases_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.leases
    ADD CONSTRAINT leases_pkey PRIMARY KEY (work);


--
-- Name: members members_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_pkey PRIMARY KEY (name, version, member);


--
-- Name: migrations migrations_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.migrations
    ADD CONSTRAINT migrations_pkey PRIMARY KEY (version);


--
-- Name: releases releases_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.releases
    ADD CONSTRAINT releases_pkey PRIMARY KEY (name);


--
-- Name: requests requests_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.requests
    ADD CONSTRAINT requests_pkey PRIMARY KEY (key);


--
-- Name: signing_keys signing_keys_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.signing_keys
    ADD CONSTRAINT signing_keys_pkey PRIMARY KEY (key);


--
-- Name: tag_history tag_history_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tag_history
    ADD CONSTRAINT tag_history_pkey PRIMARY KEY (name, tag, sequence);


--
-- Name: tags tags_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tags
    ADD CONSTRAINT tags_pkey PRIMARY KEY (name, tag);


--
-- Name: tokens tokens_digest_key; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_digest_key UNIQUE (digest);


--
-- Name: tokens tokens_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tokens
    ADD CONSTRAINT tokens_pkey PRIMARY KEY (name);


--
-- Name: tuning_records tuning_records_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tuning_records
    ADD CONSTRAINT tuning_records_pkey PRIMARY KEY (device_class, key);


--
-- Name: verdicts verdicts_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.verdicts
    ADD CONSTRAINT verdicts_pkey PRIMARY KEY (plan, driver);


--
-- Name: wrong_plans wrong_plans_pkey; Type: CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.wrong_plans
    ADD CONSTRAINT wrong_plans_pkey PRIMARY KEY (digest);


--
-- Name: binaries_by_file; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX binaries_by_file ON public.binaries USING btree (file);


--
-- Name: checks_by_file; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX checks_by_file ON public.checks USING btree (file);


--
-- Name: checks_by_model; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX checks_by_model ON public.checks USING btree (model);


--
-- Name: device_reports_by_class; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX device_reports_by_class ON public.device_reports USING btree (device_class, reported);


--
-- Name: files_by_use; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX files_by_use ON public.files USING btree (last_used);


--
-- Name: leases_by_holder; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX leases_by_holder ON public.leases USING btree (holder);


--
-- Name: members_by_model; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX members_by_model ON public.members USING btree (model);


--
-- Name: requests_by_class; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX requests_by_class ON public.requests USING btree (device_class, key);


--
-- Name: requests_by_model; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX requests_by_model ON public.requests USING btree (model, key);


--
-- Name: requests_by_plan; Type: INDEX; Schema: public; Owner: -
--

CREATE INDEX requests_by_plan ON public.requests USING btree (plan);


--
-- Name: binaries binaries_file_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.binaries
    ADD CONSTRAINT binaries_file_fkey FOREIGN KEY (file) REFERENCES public.files(digest) ON DELETE CASCADE;


--
-- Name: checks checks_file_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.checks
    ADD CONSTRAINT checks_file_fkey FOREIGN KEY (file) REFERENCES public.files(digest) ON DELETE CASCADE;


--
-- Name: checks checks_model_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.checks
    ADD CONSTRAINT checks_model_fkey FOREIGN KEY (model) REFERENCES public.files(digest) ON DELETE CASCADE;


--
-- Name: file_parts file_parts_digest_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.file_parts
    ADD CONSTRAINT file_parts_digest_fkey FOREIGN KEY (digest) REFERENCES public.files(digest) ON DELETE CASCADE;


--
-- Name: members members_model_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.members
    ADD CONSTRAINT members_model_fkey FOREIGN KEY (model) REFERENCES public.files(digest);


--
-- Name: requests requests_plan_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.requests
    ADD CONSTRAINT requests_plan_fkey FOREIGN KEY (plan) REFERENCES public.files(digest) ON DELETE CASCADE;


--
-- Name: tag_history tag_history_name_tag_fkey; Type: FK CONSTRAINT; Schema: public; Owner: -
--

ALTER TABLE ONLY public.tag_history
    ADD CONSTRAINT tag_history_name_tag_fkey FOREIGN KEY (name, tag) REFERENCES public.tags(name, tag) ON DELETE CASCADE;


--
-- PostgreSQL database dump complete
--


