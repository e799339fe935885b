//! A worker's claim, held against what the measurement's command printed. No I/O.

use super::shell::commands;
use crate::handoff::{Claim, Relation, leading_number};
use crate::plan::{Measurement, Parser, measuring_regex};
use crate::text::{one_line, tail};

const DEFAULT_TOLERANCE: f64 = 0.1;
/// Lets a value that is exactly on the limit in decimal be on it in binary too.
const ROUNDING: f64 = 1e-12;
const UNITS: &str = "% ns us µs ms s sec seconds b bytes k kb kib m mb mib g gb gib";

/// A line of evidence if the claim holds, or else the refusal.
pub fn judge_measurement(spec: &Measurement, claim: Option<&Claim>, stdout: &str) -> Result<String, String> {
    let (name, command) = (&spec.name, one_line(&spec.command, 300));
    let measured = measure(spec, stdout).map_err(|problem| {
        let output = one_line(tail(stdout, 300), 300);
        format!("The measurement `{name}` has no value: {problem}. `{command}` printed: \"{output}\"")
    })?;
    let line = format!("`{name}: <before> → {measured}`");
    let Some(claim) = claim else {
        return Err(format!(
            "The handoff makes no claim for the measurement `{name}`. `{command}` now gives {measured}. \
             Under `## Measurements`, write the line {line}."
        ));
    };
    let tolerance = spec.tolerance_fraction.unwrap_or(DEFAULT_TOLERANCE);
    if holds(claim, measured, tolerance) {
        return Ok(format!("{name}: measured {measured}, claimed {claim}"));
    }
    let percent = (tolerance * 1e4).round() / 100.0;
    Err(format!(
        "The handoff claims that `{name}` is {claim}, but `{command}` gives {measured}; the tolerance is \
         {percent}%. Mend the work or, if that value meets the goal, claim it in the command's own unit: {line}."
    ))
}

/// The tolerance is a fraction of the claim itself, so a small claim gets a small margin, and zero none.
fn holds(claim: &Claim, measured: f64, tolerance: f64) -> bool {
    let (excess, size) = (measured - claim.value, claim.value.abs());
    let (inclusive, exclusive) = (size * (tolerance + ROUNDING), size * (tolerance - ROUNDING));
    match claim.relation {
        Relation::Equal => excess.abs() <= inclusive,
        Relation::AtMost => excess <= inclusive,
        Relation::AtLeast => -excess <= inclusive,
        Relation::Below => excess < exclusive,
        Relation::Above => -excess < exclusive,
    }
}

fn measure(spec: &Measurement, stdout: &str) -> Result<f64, String> {
    let stdout = stdout.trim_start_matches('\u{feff}');
    let lines = || stdout.trim_end().lines().count() as f64;
    match &spec.parser {
        None => Ok(printed_number(&spec.command, stdout).unwrap_or_else(lines)),
        Some(Parser::WcL) => Ok(lines()),
        Some(Parser::Regex { pattern, flags }) => {
            let regex = measuring_regex(pattern, flags.as_deref())?;
            // People expect `$` to match at the end of the last line.
            let found = regex.captures(stdout.trim_end_matches(['\n', '\r']));
            let found = found.ok_or_else(|| format!("nothing matches `{}`", one_line(pattern, 200)))?;
            let text = found.iter().skip(1).flatten().next().map_or(&found[0], |group| group.as_str());
            let number = text.char_indices().find_map(|(at, _)| leading_number(&text[at..]));
            number
                .map(|(value, _)| value)
                .ok_or_else(|| format!("\"{}\" is not a number", one_line(text, 80)))
        }
    }
}

/// The number, if the command prints a number and not a list of things to count.
fn printed_number(command: &str, stdout: &str) -> Option<f64> {
    let stdout = stdout.trim();
    // These two put a file's name after the number, and a total on the last line.
    if commands("", command).last().is_some_and(|last| matches!(last.words[0].as_str(), "wc" | "du")) {
        return leading_number(stdout.lines().last()?.split_whitespace().next()?).map(|(value, _)| value);
    }
    let (value, rest) = leading_number(stdout)?;
    let is_unit = UNITS.split(' ').any(|unit| rest.trim_start_matches(' ').eq_ignore_ascii_case(unit));
    (rest.is_empty() || is_unit).then_some(value)
}
