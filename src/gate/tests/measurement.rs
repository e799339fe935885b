//! Claims, and the numbers that they are held to.

use serde_json::json;

use crate::gate::judge_measurement;
use crate::handoff::Handoff;

fn judge(mut spec: serde_json::Value, claim: &str, stdout: &str) -> Result<String, String> {
    spec["name"] = json!("size");
    spec.as_object_mut().unwrap().entry("command").or_insert(json!("./size"));
    let claim = Handoff::parse(&format!("## Measurements\nsize: {claim}")).claim("size");
    judge_measurement(&serde_json::from_value(spec).unwrap(), claim.as_ref(), stdout)
}

#[test]
fn a_claim_holds_by_its_operator_and_a_relative_tolerance() {
    for (claim, tolerance, holds, fails) in [
        ("200 → 100", None, "110", "111"),
        ("200 → 100", None, "90", "89"),
        ("1 → 0.01", None, "0.011", "0.10"),
        ("5 → 0", None, "0", "0.05"),
        ("-100", None, "-95", "100"),
        ("200 <= 100", None, "3", "111"),
        ("50 >= 100", None, "900", "89"),
        ("200 < 100", Some(0.0), "99", "100"),
        ("50 > 100", Some(0.0), "101", "100"),
        ("100 == 100", Some(0.0), "100", "101"),
    ] {
        let spec = json!({"toleranceFraction": tolerance});
        assert!(judge(spec.clone(), claim, holds).is_ok(), "{claim} against {holds}");
        assert!(judge(spec, claim, fails).is_err(), "{claim} against {fails}");
    }
    let refusal = judge(json!({}), "(none)", "12\n").unwrap_err();
    assert!(refusal.contains("`size: <before> → 12`"), "{refusal}");
}

#[test]
fn the_number_is_read_as_people_mean_it() {
    let regex = |pattern| json!({"parser": {"kind": "regex", "pattern": pattern, "flags": "gi"}});
    for (spec, stdout, value) in [
        (json!({"command": "wc -l < f"}), "     412\r\n", "412"),
        (json!({"command": "wc -l a b"}), " 4 a\n 5 b\n 9 total\n", "9"),
        (json!({}), "87.5%\n", "87.5"),
        (json!({"command": "grep -n TODO f"}), "12:TODO\n", "1"),
        (json!({"command": "seq 3"}), "1\n2\n3\n", "3"),
        (json!({}), "", "0"),
        (json!({"parser": {"kind": "wc-l"}}), "412\n", "1"),
        (regex(r"total: ([\d,.]+)$"), "7 files\nTOTAL: 1,234.5\n", "1234.5"),
        (regex(r"took \d+ms"), "took 30ms", "30"),
    ] {
        assert_eq!(judge(spec, value, stdout), Ok(format!("size: measured {value}, claimed {value}")));
    }
    assert!(judge(regex("total"), "1", "other").unwrap_err().contains("nothing matches"));
}
