BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0001');
CREATE TABLE datasets (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	description TEXT NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (id)
);
INSERT INTO "datasets" VALUES(1,'ce3f9ddfffbe4fef80ace00e8a24c979','local',1.79894240447728157037e+09,'{"name":"st-lds generator, seed 0","series":12,"steps":4,"variables":["x1","x2"],"missing":0,"layout":{"format":"synthetic","shape":"array","compression":null,"encoding":null,"separator":null,"decimal":null,"key":null,"axes":null,"header_row":null,"skipped_rows":[],"series":[],"time":[],"variable":null,"value":null,"dropped":[],"dates":null,"align":null,"period":null,"step":null,"inserted_steps":0,"merged_rows":0,"times":{},"series_labels":[],"series_starts":[]},"warnings":[],"synthetic":{"generator":"st-lds","seed":0,"series":12,"steps":4,"variables":2,"regime":null,"states":null}}');
INSERT INTO "datasets" VALUES(2,'50f9990dc91b42959152601c0a687b47','local',1.79894240448256158824e+09,'{"name":"em generator, seed 0","series":1,"steps":60,"variables":["x1","x2","x3"],"missing":0,"layout":{"format":"synthetic","shape":"array","compression":null,"encoding":null,"separator":null,"decimal":null,"key":null,"axes":null,"header_row":null,"skipped_rows":[],"series":[],"time":[],"variable":null,"value":null,"dropped":[],"dates":null,"align":null,"period":null,"step":null,"inserted_steps":0,"merged_rows":0,"times":{},"series_labels":[],"series_starts":[]},"warnings":[],"synthetic":{"generator":"em","seed":0,"series":1,"steps":60,"variables":3,"regime":null,"states":1}}');
CREATE TABLE fits (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	dataset TEXT NOT NULL, 
	method TEXT NOT NULL, 
	status TEXT NOT NULL, 
	turn BIGINT, 
	memory BIGINT NOT NULL, 
	attempt INTEGER NOT NULL, 
	crashes INTEGER NOT NULL, 
	losses INTEGER NOT NULL, 
	started_at DOUBLE, 
	finished_at DOUBLE, 
	idempotency_key TEXT, 
	progress TEXT, 
	error TEXT, 
	options TEXT NOT NULL, 
	PRIMARY KEY (number), 
	UNIQUE (id), 
	FOREIGN KEY(dataset) REFERENCES datasets (id)
);
INSERT INTO "fits" VALUES(1,'8b58c3c33132473b8f60521d339e186c','local',1.79894240449043107035e+09,'ce3f9ddfffbe4fef80ace00e8a24c979','st-lds','succeeded',NULL,5216,1,0,0,1.79894240449191856381e+09,1.7989424054860794544e+09,NULL,NULL,NULL,'{"method":"st-lds","variables":null,"inputs":[],"center":"auto","standardize":true,"timeout":null,"seed":0,"lags":1,"window":"auto","precision":"diagonal","delta":"auto","first_step":"given","solver":"auto","tolerance":0.0001,"max_iterations":"auto","lambda":0.01,"parameters":"transition","adaptive":false,"decay":null}');
INSERT INTO "fits" VALUES(2,'8b2d44d5ba7c457f8872005a23a7af19','local',1.79894240643293189998e+09,'50f9990dc91b42959152601c0a687b47','em','succeeded',NULL,44400,1,0,0,1.79894240643404722214e+09,1.79894240690128564838e+09,NULL,NULL,NULL,'{"method":"em","variables":null,"inputs":[],"center":"auto","standardize":true,"timeout":null,"seed":0,"states":1,"lambda":0.0,"lambda_c":0.0,"tolerance":0.01,"max_iterations":3}');
INSERT INTO "fits" VALUES(3,'c463b19f6b09491b83d561db701d69a2','local',1.79894240694296216965e+09,'50f9990dc91b42959152601c0a687b47','n4sid','succeeded',NULL,67136416,1,0,0,1.79894240694377470016e+09,1798942407.05899,NULL,NULL,NULL,'{"method":"n4sid","variables":null,"inputs":[],"center":"auto","standardize":true,"timeout":null,"seed":0,"states":1,"block_rows":3,"algorithm":"robust","feedthrough":true,"refine":false,"stable":false,"tolerance":0.00001,"max_iterations":200}');
CREATE TABLE garbage (
	"key" TEXT NOT NULL, 
	PRIMARY KEY ("key")
);
CREATE TABLE totals (
	method TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	bucket INTEGER NOT NULL, 
	runs BIGINT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	PRIMARY KEY (method, outcome, bucket)
);
INSERT INTO "totals" VALUES('st-lds','succeeded',2,1,9.95008707046508789062e-01);
INSERT INTO "totals" VALUES('em','succeeded',2,1,0.467465877532959);
INSERT INTO "totals" VALUES('n4sid','succeeded',2,1,1.15499973297119140625e-01);
CREATE INDEX datasets_by_owner ON datasets (owner, number);
CREATE INDEX fits_by_owner ON fits (owner, number);
CREATE INDEX fits_by_dataset ON fits (dataset, number);
CREATE INDEX fits_by_status ON fits (status, owner, number);
CREATE UNIQUE INDEX fits_by_key ON fits (idempotency_key);
COMMIT;
