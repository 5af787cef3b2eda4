use super::{assert_holds, json, run, shop, treatments, user_with};
use crate::harness::{Database, Engine, Program, on_every_engine};

async fn draft(db: &Database) -> String {
    Program::new().run(&["init", &db.url, "--name", "db"]).await.success()
}

#[track_caller]
fn assert_treated(draft: &str, expected: &[(&str, &str)]) {
    let found = treatments(draft);
    let pairs = expected.iter().flat_map(|(how, columns)| columns.split_whitespace().map(move |column| (column, *how)));
    let wrong: Vec<_> = pairs
        .map(|(column, how)| (column, how, found.get(column)))
        .filter(|it| it.2.is_none_or(|got| got != it.1))
        .collect();
    assert!(wrong.is_empty(), "(column, expected, found): {wrong:#?}\n{draft}");
}

fn password(db: &Database) -> String {
    reqwest::Url::parse(&db.url).unwrap().password().unwrap_or("no password").to_owned()
}

async fn a_draft_checks_clean_and_serves_one_tenant(engine: Engine) {
    let (db, _) = shop(engine).await;
    let draft = draft(&db).await;
    assert_treated(
        &draft,
        &[
            (
                "allow",
                "customers.id customers.city customers.plan orders.total products.name tenants.name coupons.code",
            ),
            ("tokenize name", "customers.name"),
            ("tokenize email", "customers.email"),
            ("tokenize phone", "customers.phone"),
            ("year", "customers.dob"),
            ("prefix 3", "customers.zip"),
            ("redact", "customers.notes"),
            ("hide", "customers.ssn"),
        ],
    );
    assert_holds(&draft, &["rows: tenant_id = :tenant", "rows: id = :tenant", "# an e-mail address"]);
    let stored = db.rows("SELECT name, email, phone, ssn, city, notes FROM customers").await;
    for value in stored.into_iter().flatten().flatten().chain([password(&db)]) {
        assert!(!draft.contains(&value), "{value} is in the draft");
    }

    let user = user_with(&draft).env("PASSWORD", &password(&db));
    let report = json(&run(&user, "check", &["--format", "json", "--ignore", "excess-rights"]).await);
    assert!(report["connections"][0]["engine"].is_string(), "{report}");
    assert_eq!((&report["errors"], &report["warnings"]), (&0.into(), &1.into()), "{report}");
    assert_eq!(report["diagnostics"][0]["code"], "missing-attribute");
    assert_eq!(run(&user, "risk", &["--strict"]).await.code, Some(3), "an unset tenant must not pass as no risk");
    let own = db.value("SELECT count(*) FROM customers WHERE tenant_id = 42").await;
    let seen = run(&user, "query", &["--attribute", "tenant=42", "SELECT count(*) AS n FROM customers"]).await;
    assert_eq!(seen.success(), format!("n\n{own}\n"));
}
on_every_engine!(a_draft_checks_clean_and_serves_one_tenant);

#[tokio::test]
async fn names_decide_in_any_case_style_and_language() {
    let script = r#"
        CREATE TABLE "UserAccounts" (
          "UserID" int PRIMARY KEY, "FirstName" text, "SURNAME" text, "e-mail" text, "mobileNo" bigint, "PasswordHash" text,
          "Address Line 2" text, "PostCode" text, "DOB" date, "birth_year" int, "age" int, "apiKey" text, "last_login_ip" text,
          "passportNumber" text, "salary" numeric, "religion" text, "avatar_url" text, "lat" real, "login" text,
          "email_verified" boolean, "password_changed_at" timestamp, "address_id" int, "login_count" int, "status" text,
          "gender" text, "company_name" text, "favourite" text, "scan" blob);
        CREATE TABLE kunden (kundennr int, vorname text, "Straße" text, plz text, telefon text, geburtsdatum date, kennwort text);
        CREATE TABLE xcustomer (xcustid text PRIMARY KEY, xcustname text, xcustemail text, xcustaddr1 text, xcustzip text);
        CREATE TABLE orders (id int, ship_name text, shipping_address text, ship_postal_code text, ship_city text,
          card_number text, total numeric, order_status text, created_by text, comments text, tokens int);
        CREATE TABLE products (id int, name text, description text, sku text, filename text, unit_price numeric);
        CREATE TABLE stores (id int, name text, address text, manager_name text);
        CREATE TABLE PAT_MSTR (PAT_ID int, LST_NM text, BRTH_DT date, HM_PH text, XYZ date);
        CREATE TABLE events (id int, name text, description text, whatever_name text, to_line1 text, author_url text);
        CREATE TABLE sessions (id text PRIMARY KEY, user_id int, data text, expires_at timestamp)"#;
    let draft = draft(&Database::with(Engine::Sqlite, script).await).await.replace("Address Line 2", "line2");
    assert_treated(
        &draft,
        &[
            ("tokenize name", "useraccounts.firstname useraccounts.surname kunden.vorname xcustomer.xcustname"),
            ("tokenize name", "orders.ship_name orders.created_by stores.manager_name"),
            ("tokenize email", "useraccounts.e-mail xcustomer.xcustemail"),
            ("tokenize phone", "useraccounts.mobileno kunden.telefon"),
            ("tokenize address", "useraccounts.line2 kunden.straße xcustomer.xcustaddr1 orders.shipping_address"),
            ("tokenize device", "useraccounts.last_login_ip"),
            ("tokenize username", "useraccounts.login"),
            ("prefix 3", "useraccounts.postcode kunden.plz xcustomer.xcustzip orders.ship_postal_code"),
            ("year", "useraccounts.dob kunden.geburtsdatum"),
            ("bucket 5", "useraccounts.birth_year"),
            ("bucket 10", "useraccounts.age"),
            ("bucket 10000", "useraccounts.salary"),
            ("redact", "orders.comments events.description"),
            ("tokenize name", "pat_mstr.lst_nm"),
            ("tokenize phone", "pat_mstr.hm_ph"),
            ("year", "pat_mstr.brth_dt"),
            ("tokenize address", "events.to_line1"),
            ("hide", "pat_mstr.xyz events.whatever_name events.author_url"),
            ("allow", "events.name"),
            ("hide", "useraccounts.passwordhash useraccounts.apikey useraccounts.passportnumber useraccounts.religion"),
            (
                "hide",
                "useraccounts.avatar_url useraccounts.lat useraccounts.favourite useraccounts.scan kunden.kennwort",
            ),
            ("hide", "orders.card_number sessions.id sessions.data"),
            ("allow", "useraccounts.userid useraccounts.email_verified useraccounts.password_changed_at"),
            ("allow", "useraccounts.address_id useraccounts.login_count useraccounts.status useraccounts.gender"),
            ("allow", "useraccounts.company_name xcustomer.xcustid orders.ship_city orders.total orders.order_status"),
            ("allow", "orders.tokens products.name products.description products.sku products.filename stores.name"),
            ("allow", "stores.address sessions.user_id sessions.expires_at"),
        ],
    );
}

async fn values_decide_where_names_say_nothing(engine: Engine) {
    let columns: Vec<_> = (1..=9).map(|index| format!("c{index} varchar(200)")).collect();
    let db = Database::with(engine, &format!("CREATE TABLE t7 ({}, label varchar(200))", columns.join(", "))).await;
    for (n, name) in
        ["Maria Okafor", "John Varga", "Priya Lund", "Wei Novak", "Anna Reyes", "Omar Falk"].iter().enumerate()
    {
        let colour = ["red", "blue"][n % 2];
        db.run(&format!(
            r#"INSERT INTO t7 VALUES ('{name}', 'p{n}@mail.example', '+44 20 7946 095{n}', '1{n} Mill Road', '10.2.3.{n}',
               '$2b$12$abcdefghijklmnopqrstu{n}', 'ask for the {n} parcels at p{n}@mail.example', '{{"surname": "X{n}"}}',
               '{colour}', 'q{n}@mail.example')"#
        ))
        .await;
    }
    assert_treated(
        &draft(&db).await,
        &[
            ("tokenize name", "t7.c1"),
            ("tokenize email", "t7.c2 t7.label"),
            ("tokenize phone", "t7.c3"),
            ("tokenize address", "t7.c4"),
            ("tokenize device", "t7.c5"),
            ("hide", "t7.c6 t7.c8"),
            ("redact", "t7.c7"),
            ("allow", "t7.c9"),
        ],
    );
    let unsampled = Program::new().run(&["init", &db.url, "--sample", "0"]).await.success();
    assert_treated(&unsampled, &[("hide", "t7.c1 t7.c2 t7.c9")]);
}
on_every_engine!(values_decide_where_names_say_nothing);

async fn columns_joined_by_a_foreign_key_share_a_class(engine: Engine) {
    let script = "
        CREATE TABLE members (email varchar(80) PRIMARY KEY, ssn varchar(11) UNIQUE);
        CREATE TABLE loans (id int PRIMARY KEY, ref varchar(80) UNIQUE, code varchar(11),
          FOREIGN KEY (ref) REFERENCES members (email), FOREIGN KEY (code) REFERENCES members (ssn));
        CREATE TABLE fines (id int, loan_ref varchar(80), FOREIGN KEY (loan_ref) REFERENCES loans (ref))";
    assert_treated(
        &draft(&Database::with(engine, script).await).await,
        &[("tokenize email", "members.email loans.ref fines.loan_ref"), ("tokenize ssn", "members.ssn loans.code")],
    );
}
on_every_engine!(columns_joined_by_a_foreign_key_share_a_class);

async fn odd_names_stay_names(engine: Engine) {
    let quote = |name: &str| match engine.is_mysql() {
        true => format!("`{name}`"),
        false => format!("\"{}\"", name.replace('"', "\"\"")),
    };
    let columns = ["no", "null", "1e3", "a: b # c", "x\n      query: false", "it's \"q\" \\", "[é]", "TenantId"];
    let list: Vec<_> = columns.iter().map(|column| format!("{} int", quote(column))).collect();
    let (table, list, star) = (quote("a.b*\n- c"), list.join(", "), quote("*"));
    let db = Database::with(engine, &format!("CREATE TABLE {table} ({list}, {star} int, pwd text)")).await;
    db.run(&format!("CREATE VIEW v AS SELECT * FROM {table}")).await;
    let draft = draft(&db).await;
    let rules =
        rowveil_crds::manifest::Manifests::read([("draft", &draft)]).policies.remove(0).spec.roles.remove(0).tables;
    assert_eq!(rules.len(), 1, "the view is only a comment:\n{draft}");
    assert_eq!(rules[0].allow, columns);
    assert!(rules[0].rows.is_some());
    let report = json(&run(&user_with(&draft).env("PASSWORD", &password(&db)), "check", &["--format", "json"]).await);
    assert_eq!(report["errors"], 0, "{report}");
}
on_every_engine!(odd_names_stay_names);

#[tokio::test]
async fn a_local_draft_has_no_filter_that_needs_an_attribute() {
    let (db, _) = shop(Engine::Sqlite).await;
    let user = Program::new();
    user.run(&["login", "shop", &db.url]).await.success();
    let all = db.value("SELECT count(*) FROM customers").await;
    assert_eq!(user.run(&["query", "SELECT count(*) AS n FROM customers"]).await.success(), format!("n\n{all}\n"));
    assert_eq!(user.run(&["explain", "SELECT ssn FROM customers"]).await.code, Some(3));
    assert_holds(&user.run(&["check"]).await.success(), &["shop against SQLite: 0 errors"]);
}

#[tokio::test]
async fn a_failure_names_its_cause_and_drafts_nothing() {
    let empty = Database::new(Engine::Sqlite).await;
    for (url, code, cause) in [
        (empty.url.as_str(), 1, "no table"),
        ("sqlite:absent.db", 4, "does not exist"),
        ("sqlserver://me:hunter2@db/shop", 1, "SQL Server"),
        ("postgres://me:${NOT_SET}@db/shop", 4, "NOT_SET is not set"),
    ] {
        let outcome = Program::new().run(&["init", url]).await;
        assert_eq!((outcome.code, outcome.stdout.as_str()), (Some(code), ""), "{outcome:?}");
        assert_holds(&outcome.stderr, &[cause]);
        assert!(!outcome.stderr.contains("hunter2"));
    }
}

#[tokio::test]
async fn a_tenant_column_in_one_table_filters_the_tables_that_refer_to_it() {
    let script = "CREATE TABLE patients (id int PRIMARY KEY, OrgId int);
        CREATE TABLE visits (id int PRIMARY KEY, patient_id int NOT NULL REFERENCES patients (id))";
    let draft = draft(&Database::with(Engine::Sqlite, script).await).await;
    let rules =
        rowveil_crds::manifest::Manifests::read([("draft", &draft)]).policies.remove(0).spec.roles.remove(0).tables;
    let filters: Vec<_> = rules.iter().map(|it| (it.name.as_str(), it.rows.is_some(), it.through.is_some())).collect();
    assert_eq!(filters, [("patients", true, false), ("visits", false, true)], "{draft}");
}
