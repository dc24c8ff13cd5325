BEGIN TRANSACTION;
CREATE TABLE alembic_version (
	version_num VARCHAR(32) NOT NULL, 
	CONSTRAINT alembic_version_pkc PRIMARY KEY (version_num)
);
INSERT INTO "alembic_version" VALUES('0003');
CREATE TABLE datasets (
	number INTEGER NOT NULL, 
	id TEXT NOT NULL, 
	owner TEXT NOT NULL, 
	created_at DOUBLE NOT NULL, 
	description TEXT NOT NULL, size BIGINT, checksum TEXT, idempotency_key TEXT, request TEXT, 
	PRIMARY KEY (number), 
	UNIQUE (id)
);
INSERT INTO "datasets" VALUES(1,'d92202cf459d4eed89a00888a977736f','local',1.79910138350726294515e+09,'{"name":"st-lds generator, seed 1","series":12,"steps":4,"variables":["x1","x2"],"missing":0,"labels":{},"layout":{"format":"synthetic","shape":"array","compression":null,"encoding":null,"separator":null,"decimal":null,"member":null,"key":null,"axes":null,"header_row":null,"skipped_rows":[],"series":[],"time":[],"variable":null,"value":null,"dropped":[],"transforms":{},"dates":null,"align":null,"period":null,"step":null,"inserted_steps":0,"merged_rows":0,"times":{},"options":{},"series_labels":[],"series_starts":[]},"warnings":[],"synthetic":{"generator":"st-lds","seed":1,"series":12,"steps":4,"variables":2,"regime":null,"states":null},"after":null}',2432,'2831fe63d1aff280 6a95b092d12af47f',NULL,NULL);
INSERT INTO "datasets" VALUES(2,'93f8c1a1a2b547b0a9dadad95eca922a','local',1.79910138364215707778e+09,'{"name":null,"series":2,"steps":60,"variables":["a","b"],"missing":2,"labels":{"subject":["s1","s2"],"group":["ill","well"]},"layout":{"format":"csv","shape":"long","compression":null,"encoding":"utf-8","separator":"comma","decimal":"point","member":null,"key":null,"axes":null,"header_row":1,"skipped_rows":[],"series":["subject"],"time":["time"],"variable":null,"value":null,"dropped":["group"],"transforms":{},"dates":null,"align":"time","period":null,"step":"1 hour","inserted_steps":1,"merged_rows":0,"times":{"0":"2024-03-30T00:00:00+01:00","1":"2024-03-30T01:00:00+01:00","2":"2024-03-30T02:00:00+01:00","4":"2024-03-30T04:00:00+01:00","5":"2024-03-30T05:00:00+01:00","6":"2024-03-30T06:00:00+01:00","7":"2024-03-30T07:00:00+01:00","8":"2024-03-30T08:00:00+01:00","10":"2024-03-30T10:00:00+01:00","11":"2024-03-30T11:00:00+01:00","12":"2024-03-30T12:00:00+01:00","13":"2024-03-30T13:00:00+01:00","14":"2024-03-30T14:00:00+01:00","16":"2024-03-30T16:00:00+01:00","17":"2024-03-30T17:00:00+01:00","18":"2024-03-30T18:00:00+01:00","19":"2024-03-30T19:00:00+01:00","20":"2024-03-30T20:00:00+01:00","22":"2024-03-30T22:00:00+01:00","23":"2024-03-30T23:00:00+01:00","24":"2024-03-31T00:00:00+01:00","25":"2024-03-31T01:00:00+01:00","26":"2024-03-31T03:00:00+02:00","28":"2024-03-31T05:00:00+02:00","29":"2024-03-31T06:00:00+02:00","30":"2024-03-31T07:00:00+02:00","31":"2024-03-31T08:00:00+02:00","33":"2024-03-31T10:00:00+02:00","34":"2024-03-31T11:00:00+02:00","35":"2024-03-31T12:00:00+02:00","36":"2024-03-31T13:00:00+02:00","37":"2024-03-31T14:00:00+02:00","39":"2024-03-31T16:00:00+02:00","40":"2024-03-31T17:00:00+02:00","41":"2024-03-31T18:00:00+02:00","42":"2024-03-31T19:00:00+02:00","43":"2024-03-31T20:00:00+02:00","45":"2024-03-31T22:00:00+02:00","46":"2024-03-31T23:00:00+02:00","47":"2024-04-01T00:00:00+02:00","48":"2024-04-01T01:00:00+02:00","49":"2024-04-01T02:00:00+02:00","51":"2024-04-01T04:00:00+02:00","52":"2024-04-01T05:00:00+02:00","53":"2024-04-01T06:00:00+02:00","54":"2024-04-01T07:00:00+02:00","55":"2024-04-01T08:00:00+02:00","57":"2024-04-01T10:00:00+02:00","58":"2024-04-01T11:00:00+02:00","59":"2024-04-01T12:00:00+02:00"},"options":{"series":["subject"],"time":["time"],"align":"time","separator":"comma","decimal":"point","gaps":"fill"},"series_labels":["s1","s2"],"series_starts":[]},"warnings":[{"code":"dropped_columns","message":"The columns ''group'' were left out as labels. If one tells the series apart or gives the step, name it in `series` or `time`."},{"code":"absent_rows","message":"1 steps have no row in the file, and are missing values. `gaps=ignore` closes gaps that all series share, and `align=position` starts each series at step 0."}],"synthetic":null,"after":null}',4416,'4940678746e1ce6a 7d8795d4cfceb039','ec843e49a99b39be059bc4b9be4208f3273e83f50eeff66b76f14c1b56d8d599','2bbaa2c8922219d46b38de89faf77ad7415c3b65d727bf9aa320a2d9bc9cb602');
INSERT INTO "datasets" VALUES(3,'efffebd99c624657b8ea58f94fc51f8a','local',1.79910138364826107022e+09,'{"name":"em generator, seed 1","series":1,"steps":80,"variables":["x1","x2","x3"],"missing":0,"labels":{},"layout":{"format":"synthetic","shape":"array","compression":null,"encoding":null,"separator":null,"decimal":null,"member":null,"key":null,"axes":null,"header_row":null,"skipped_rows":[],"series":[],"time":[],"variable":null,"value":null,"dropped":[],"transforms":{},"dates":null,"align":null,"period":null,"step":null,"inserted_steps":0,"merged_rows":0,"times":{},"options":{},"series_labels":[],"series_starts":[]},"warnings":[],"synthetic":{"generator":"em","seed":1,"series":1,"steps":80,"variables":3,"regime":null,"states":2},"after":null}',3584,'60d8357142a082ec fbe5f68402a853e2',NULL,NULL);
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
	options TEXT NOT NULL, role TEXT DEFAULT 'fit' NOT NULL, parent TEXT REFERENCES fits (id), pieces INTEGER, pieces_done INTEGER, first_piece INTEGER, stride INTEGER, size BIGINT, checksum TEXT, 
	PRIMARY KEY (number), 
	UNIQUE (id), 
	FOREIGN KEY(dataset) REFERENCES datasets (id)
);
INSERT INTO "fits" VALUES(1,'4886978dc7c947819cf42e6787497079','local',1.79910138376469182965e+09,'d92202cf459d4eed89a00888a977736f','st-lds','succeeded',NULL,108864,1,0,0,1.79910138376663494112e+09,1.79910138408855891224e+09,NULL,NULL,NULL,'{"method":"st-lds","variables":null,"inputs":[],"transform":null,"trends":null,"center":"auto","noise":null,"standardize":true,"holdout":null,"unit":null,"calibrate":"auto","timeout":null,"seed":0,"lags":"auto","memory":"auto","input_lags":"auto","window":"auto","precision":"auto","delta":"auto","first_step":"given","solver":"auto","tolerance":0.0001,"max_iterations":"auto","lambda":"auto","parameters":"transition","adaptive":"auto","estimator":"auto","decay":null}','fit',NULL,NULL,NULL,NULL,NULL,34048,'94e07bb702fd643d');
INSERT INTO "fits" VALUES(2,'9b199e798b164d9abc250c9359bc576a','local',1.79910138428917574888e+09,'efffebd99c624657b8ea58f94fc51f8a','em','succeeded',NULL,128160,1,0,0,1.7991013842900216579e+09,1.7991013843931734562e+09,NULL,NULL,NULL,'{"method":"em","variables":null,"inputs":[],"transform":null,"trends":null,"center":"auto","noise":null,"standardize":true,"holdout":null,"unit":null,"calibrate":"auto","timeout":null,"seed":0,"memory":"auto","states":2,"lambda":"auto","lambda_c":0.0,"priors":"auto","restarts":0,"tolerance":0.01,"max_iterations":1000}','fit',NULL,NULL,NULL,NULL,NULL,24064,'2e8207190b33bd47');
INSERT INTO "fits" VALUES(3,'b46081781ef4499ea652daa092deca20','local',1.79910138442345070839e+09,'efffebd99c624657b8ea58f94fc51f8a','n4sid','succeeded',NULL,67162880,1,0,0,1.79910138442445206646e+09,1.7991013844718663692e+09,NULL,NULL,NULL,'{"method":"n4sid","variables":null,"inputs":[],"transform":null,"trends":null,"center":"auto","noise":null,"standardize":true,"holdout":0.25,"unit":null,"calibrate":"auto","timeout":null,"seed":0,"memory":"auto","states":2,"block_rows":"auto","algorithm":"auto","feedthrough":"auto","delay":"auto","drift":"auto","refine":"auto","focus":"prediction","stable":false,"tolerance":0.00001,"max_iterations":200}','fit',NULL,NULL,NULL,NULL,NULL,22720,'199fc823e5ede2dd');
INSERT INTO "fits" VALUES(4,'dd6866869eff43bf98ce4e7977535641','local',1.7991013844915342331e+09,'93f8c1a1a2b547b0a9dadad95eca922a','st-lds','succeeded',NULL,621808,1,0,0,1.79910138449242496495e+09,1.79910138454797601699e+09,NULL,NULL,NULL,'{"method":"st-lds","variables":null,"inputs":[],"transform":null,"trends":null,"center":"auto","noise":null,"standardize":true,"holdout":null,"unit":null,"calibrate":"auto","timeout":null,"seed":0,"lags":"auto","memory":"auto","input_lags":"auto","window":"auto","precision":"auto","delta":"auto","first_step":"given","solver":"auto","tolerance":0.0001,"max_iterations":"auto","lambda":"auto","parameters":"transition","adaptive":"auto","estimator":"auto","decay":null}','fit',NULL,NULL,NULL,NULL,NULL,24256,'0f7ef1987f197e28');
INSERT INTO "fits" VALUES(5,'ab8bdd972d0f4ceeaff68cd5fab8703d','local',1.79910138465454483031e+09,'93f8c1a1a2b547b0a9dadad95eca922a','backtest','succeeded',NULL,48768,1,0,0,1.79910138465750932693e+09,1.79910138475519180293e+09,NULL,NULL,NULL,'{"kind":"backtest","horizon":1,"origins":3,"refit":true,"retune":[],"future_inputs":"recorded","delays":"auto","level":0.9}','study','dd6866869eff43bf98ce4e7977535641',3,3,NULL,NULL,7616,'17105f1189ddbca6');
CREATE TABLE garbage (
	"key" TEXT NOT NULL, due DOUBLE, 
	PRIMARY KEY ("key")
);
CREATE TABLE models (
	number INTEGER NOT NULL, 
	owner TEXT NOT NULL, 
	name TEXT NOT NULL, 
	fit TEXT NOT NULL, 
	named_at DOUBLE NOT NULL, 
	PRIMARY KEY (number), 
	FOREIGN KEY(fit) REFERENCES fits (id)
);
INSERT INTO "models" VALUES(1,'local','daily','dd6866869eff43bf98ce4e7977535641',1.7991013845690422058e+09);
CREATE TABLE totals (
	method TEXT NOT NULL, 
	outcome TEXT NOT NULL, 
	bucket INTEGER NOT NULL, 
	runs BIGINT NOT NULL, 
	seconds DOUBLE NOT NULL, 
	PRIMARY KEY (method, outcome, bucket)
);
INSERT INTO "totals" VALUES('st-lds','succeeded',2,1,0.323091983795166);
INSERT INTO "totals" VALUES('em','succeeded',2,1,1.03580713272094726562e-01);
INSERT INTO "totals" VALUES('n4sid','succeeded',1,1,4.78785037994384765625e-02);
INSERT INTO "totals" VALUES('st-lds','succeeded',1,1,5.59499263763427734375e-02);
INSERT INTO "totals" VALUES('backtest','succeeded',1,1,0.0988304615020752);
CREATE INDEX datasets_by_owner ON datasets (owner, number);
CREATE INDEX fits_by_owner ON fits (owner, number);
CREATE INDEX fits_by_dataset ON fits (dataset, number);
CREATE INDEX fits_by_status ON fits (status, owner, number);
CREATE UNIQUE INDEX fits_by_key ON fits (idempotency_key);
CREATE INDEX fits_by_parent ON fits (parent, number);
CREATE UNIQUE INDEX datasets_by_key ON datasets (idempotency_key);
CREATE UNIQUE INDEX models_by_name ON models (owner, name);
CREATE INDEX models_by_fit ON models (fit);
COMMIT;
