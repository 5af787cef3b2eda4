//! In an upgrade the new operator writes Contracts that old pods still read, and they refuse a field that they do not know.

use rowveil_crds::manifest::Manifests;

/// Every kind of object that a Contract can hold, with little more than its required fields.
const MANIFESTS: &str = include_str!("upgrade/manifests.yaml");

#[test]
fn resources_that_use_no_new_field_compile_to_the_same_contract() {
    let (compiled, diagnostics) = Manifests::read([("manifests.yaml", MANIFESTS)]).compile();
    assert!(diagnostics.is_empty(), "{diagnostics:?}");
    assert_eq!(
        compiled.contract.to_json(),
        include_str!("upgrade/contract.json").trim_end(),
        "leave a new field out of the Contract while it has its default"
    );
}
