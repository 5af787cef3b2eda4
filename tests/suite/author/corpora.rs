//! `init` on public sample databases, which stay outside the repository: `ROWVEIL_TEST_CORPORA` names their folder.

use std::path::PathBuf;

use super::{run, treatments, user_with};
use crate::harness::{Database, Engine, Program, on_engines};

/// Each database's dump, its people's columns, and some of its business columns. The lists are model-labelled.
const DATABASES: [(&str, &str, &str); 13] = [
    (
        "pagila/postgres.sql.gz",
        "actor: first_name last_name; address: address address2 postal_code phone; customer: first_name last_name email;
         staff: first_name last_name email username password picture",
        "film: title description rating; category: name; language: name; payment: amount payment_date; city: city",
    ),
    (
        "chinook/postgres.sql",
        "customer: first_name last_name address postal_code phone fax email; invoice: billing_address billing_postal_code;
         employee: first_name last_name birth_date address postal_code phone fax email; track: composer",
        "album: title; artist: name; track: name unit_price; genre: name; invoice: total billing_country; employee: title",
    ),
    ("defog/academic/postgres.sql", "author: name homepage", "publication: title year; journal: name; organization: name"),
    (
        "defog/advising/postgres.sql",
        "instructor: name uniqname; student: firstname lastname",
        "course: name department; program: name; student: total_gpa",
    ),
    ("defog/atis/postgres.sql", "", "airline: airline_name; airport: airport_name; city: city_name; flight: from_airport"),
    (
        "defog/broker/postgres.sql",
        "sbcustomer: sbcustname sbcustemail sbcustphone sbcustaddress1 sbcustaddress2 sbcustpostalcode",
        "sbcustomer: sbcustid sbcuststatus; sbticker: sbtickername sbtickersymbol; sbtransaction: sbtxcustid sbtxamount",
    ),
    (
        "defog/car_dealership/postgres.sql",
        "customers: first_name last_name email phone address zip_code; salespersons: first_name last_name email phone",
        "cars: make model cost; sales: sale_price; payments_made: vendor_name payment_method",
    ),
    (
        "defog/derm_treatment/postgres.sql",
        "doctors: first_name last_name; patients: first_name last_name date_of_birth email phone addr_street addr_zip",
        "drugs: drug_name; diagnoses: diag_name; doctors: specialty; patients: ins_type",
    ),
    (
        "defog/ewallet/postgres.sql",
        "consumer_div.users: username email phone_number address_billing address_delivery;
         consumer_div.merchants: contact_name contact_email contact_phone; consumer_div.user_setting_snapshot: password_hash api_key",
        "consumer_div.merchants: name category; consumer_div.coupons: code; consumer_div.wallet_transactions_daily: amount status",
    ),
    ("defog/geography/postgres.sql", "", "city: city_name; state: state_name capital; river: river_name; lake: lake_name"),
    ("defog/restaurants/postgres.sql", "", "restaurant: name food_type rating; location: city_name"),
    ("defog/scholar/postgres.sql", "author: authorname", "paper: title; venue: venuename; dataset: datasetname"),
    ("defog/yelp/postgres.sql", "users: name", "business: name city; category: category_name; review: rating user_id"),
];

fn columns(list: &str) -> impl Iterator<Item = String> {
    let tables = list.split(';').filter_map(|table| table.split_once(':'));
    tables.flat_map(|(table, columns)| columns.split_whitespace().map(move |it| format!("{}.{it}", table.trim())))
}

async fn people_are_protected_and_business_columns_stay_usable(engine: Engine) {
    let Some(root) = std::env::var_os("ROWVEIL_TEST_CORPORA").map(PathBuf::from) else {
        return eprintln!("skipped: ROWVEIL_TEST_CORPORA is not set");
    };
    for (dump, personal, business) in DATABASES {
        let (db, user) = (Database::new(engine).await, Program::new());
        let mut load = user.command("sh");
        load.args(["-c", r#"gzip -dcf "$0" | psql -q -v ON_ERROR_STOP=1 "$1""#]).arg(root.join(dump)).arg(&db.url);
        assert!(load.output().await.unwrap().status.success(), "{dump}");
        let draft = user.run(&["init", &db.url]).await.success();
        let found = treatments(&draft);
        let plain: Vec<_> =
            columns(personal).filter(|it| ["allow", "verbatim", "redact"].contains(&&*found[it])).collect();
        let unusable: Vec<_> = columns(business).filter(|it| found[it] != "allow").collect();
        assert!(plain.is_empty() && unusable.is_empty(), "{dump}: plain {plain:?}, unusable {unusable:?}");
        run(&user_with(&draft), "check", &["--url", &db.url, "--strict", "--ignore", "excess-rights"]).await.success();
    }
}
on_engines!(people_are_protected_and_business_columns_stay_usable: postgres = Postgres);
