//! Telling a secret from an ordinary value, in a variable or in a file. Pure.

use std::path::Path;
use std::sync::LazyLock;

use regex::Regex;

use crate::session::credentials::is_credential_word;

/// A shorter value would turn up in honest text by chance.
const SHORTEST: usize = 8;
/// A value made of these alone stands in for a secret.
const PLACEHOLDERS: &str = "a access admin api app auth change changeit changeme client db default demo dev development \
    django do dummy example fake here in insecure jwt key local me my not only pass password placeholder please \
    postgres production real replace root sample secret sk test testing the this todo token use user value with your";
/// A name with one of these at its end is a setting, whatever else it says.
const SETTINGS: &str = "ACCOUNT ALGORITHM AUDIENCE BUCKET CONTEXT DATABASE DIR DOMAIN EMAIL ENDPOINT ENV FILE HEADER \
    HOST ID ISSUER MODE MODEL NAME NAMESPACE PATH PREFIX PROFILE PROJECT PROVIDER REGION SCOPE SCOPES TYPE URI URL \
    USER USERNAME UUID VERSION";
/// The starts of well-known tokens.
const TOKENS: &str = "AIza AKIA ASIA SG. ghp_ gho_ ghs_ ghu_ github_pat_ glpat- hf_ npm_ pypi- rk_live_ sk- sk_live_ \
    sk_test_ whsec_ xoxb- xoxp-";

fn is_among(word: &str, list: &str) -> bool {
    list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(word))
}

/// The secrets in a value, none of which spans lines. `is_given` says that a person handed it over as a credential.
pub fn in_value(name: &str, value: &str, is_given: bool) -> Vec<String> {
    let mut found = in_whole_value(name, value, is_given);
    // A connection string has values of its own.
    if value.contains(';') && !value.contains('\n') {
        let parts = value.split(';').filter_map(|part| part.split_once('='));
        found.extend(parts.flat_map(|(name, value)| in_whole_value(name, value, false)));
    }
    found
}

fn in_whole_value(name: &str, value: &str, is_given: bool) -> Vec<String> {
    let value = value.trim();
    if value.contains("PRIVATE KEY") {
        return private_key(value);
    }
    if value.starts_with('{') || value.contains('\n') {
        let pairs = pairs(value).flat_map(|(name, value)| in_value(name, value, false));
        return pairs
            .chain(value.lines().filter(|line| is_given && is_random(line)).map(String::from))
            .collect();
    }
    let words = words(name);
    if let Some((_, address)) = value.split_once("://") {
        return in_address(address, is_given || words.iter().any(|word| is_among(word, "DSN WEBHOOK")));
    }
    let value = ["Bearer ", "Basic "].iter().fold(value, |value, scheme| value.trim_start_matches(scheme));
    let last = words.last().map_or("", String::as_str);
    let is_secret = if words.iter().any(|word| is_among(word, "PUBLIC PUBLISHABLE")) || is_ordinary(value) {
        false
    } else if TOKENS.split_whitespace().any(|start| value.starts_with(start)) && is_random(value) {
        true
    } else if is_credential_word(last) || (last == "PWD" && words.len() > 1) {
        // A key may be no more than a name, as a cache's or a project's is.
        let says = |list| words.iter().any(|word| is_among(word, list));
        let is_name = words.len() == 1
            || says("CACHE PROJECT ROUTING SORT")
            || (is_snake_case(value) && !is_given && !says("API SECRET"));
        !(matches!(last, "KEY" | "KEYS") && is_name) || is_random(value)
    } else {
        let is_setting = SETTINGS.split_whitespace().any(|ending| last.ends_with(ending));
        let is_long = !is_setting && value.len() >= 16;
        match is_given {
            true => is_random(value) || is_long,
            false => !is_setting && is_random(value) && words.iter().any(|word| is_credential_word(word)),
        }
    };
    is_secret.then(|| value.to_owned()).into_iter().collect()
}

/// The secrets in a file of settings, each with the name that it has there.
pub fn in_file(path: &Path, text: &str) -> Vec<(String, String)> {
    let named = |name: &str, values: Vec<String>| {
        values.into_iter().map(|value| (name.to_owned(), value)).collect::<Vec<_>>()
    };
    let mut found: Vec<_> = pairs(text)
        .chain(dotenv_lines(text))
        .flat_map(|(name, value)| named(name, in_value(name, value, false)))
        .collect();
    found.extend(named("a private key", private_key(text)));
    // Some files, such as `master.key`, are nothing but a value.
    if let [line] = text.split_whitespace().collect::<Vec<_>>()[..]
        && !line.trim_end_matches('=').contains(['=', '{'])
    {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        found.extend(named(&name, in_value(name.trim_end_matches(".txt"), line, false)));
    }
    found
}

/// The names and values of dotenv, INI, YAML, TOML, JSON, XML, `.npmrc` and `.netrc` files, and of most source code.
fn pairs(text: &str) -> impl Iterator<Item = (&str, &str)> {
    static PAIR: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r#"(?x)
            (?:([A-Za-z_][A-Za-z0-9_.-]*)["']?[\ \t]*(?:=>|:=|[=:>])|(password)[\ \t])[\ \t]*
            (?:"((?:[^"\\\n]|\\.)*)"|'([^'\n]*)'|([^\ \t\r\n"'<\[{][^\ \t\r\n"'<]*))"#;
        Regex::new(pattern).expect("the pattern is fixed")
    });
    let mut from = 0;
    std::iter::from_fn(move || {
        let found = PAIR.captures_at(text, from)?;
        let mut parts = found.iter().skip(1).flatten();
        let (name, value) = (parts.next()?, parts.next()?);
        // A bare value may be the next name, as in `//host/:_authToken=…`.
        from = if found.get(5).is_some() { value.start() } else { value.end() };
        Some((name.as_str(), value.as_str()))
    })
}

/// The unquoted dotenv values that `pairs` cuts short. Each runs to its line's end or comment.
fn dotenv_lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.lines().filter_map(|line| {
        let (name, rest) = line.trim_start().trim_start_matches("export ").split_once('=')?;
        let value = rest.split(" #").next()?.split("\t#").next()?.trim();
        let is_name = name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        let is_cut = !value.starts_with(['"', '\'']) && value.contains([' ', '\t', '"', '\'', '<', '[', '{']);
        (is_name && is_cut).then_some((name, value))
    })
}

/// `stripeApiKey` and `stripe.api-key` are both `STRIPE`, `API`, `KEY`.
fn words(name: &str) -> Vec<String> {
    let mut spaced = String::new();
    for c in name.chars() {
        if c.is_ascii_uppercase() && spaced.ends_with(|before: char| before.is_ascii_lowercase()) {
            spaced.push(' ');
        }
        spaced.push(if c.is_ascii_alphanumeric() { c } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_uppercase).collect()
}

/// The lines of each private key's body, however its line breaks are written.
fn private_key(text: &str) -> Vec<String> {
    let blocks = text.split("-----BEGIN").skip(1).filter_map(|block| block.split_once("-----"));
    let bodies = blocks
        .filter(|(kind, _)| kind.contains("PRIVATE KEY"))
        .filter_map(|(_, rest)| rest.split("-----").next());
    let lines = bodies.flat_map(|body| body.split("\\n")).flat_map(str::split_whitespace);
    // Every OpenSSH key begins with the same line.
    lines.filter(|line| line.len() >= 32 && !line.starts_with("b3BlbnNzaC1rZXk")).map(String::from).collect()
}

/// The login in an address without its scheme, the tokens in its query, and those in its path if to know it
/// is authority enough, as with a webhook's.
fn in_address(address: &str, is_capability: bool) -> Vec<String> {
    let (place, query) = address.split_once('?').unwrap_or((address, ""));
    let (authority, path) = place.split_once('/').unwrap_or((place, ""));
    let (login, host) = authority.rsplit_once('@').unwrap_or(("", authority));
    let is_local = ["localhost", "127.0.0.1"].iter().any(|local| host.starts_with(local));
    let login = match login.split_once(':') {
        Some((_, password)) if !is_ordinary(password) => Some(password.to_owned()),
        // A short or plain password is told from honest text by what stands around it.
        Some((_, password)) if !is_local && !is_placeholder(password) => Some(format!("{password}@{host}")),
        _ => is_random(login).then(|| login.to_owned()),
    };
    let parameters = query.split('&').filter_map(|parameter| parameter.split_once('='));
    let in_path = path.split('/').filter(|part| is_capability && is_random(part)).map(String::from);
    login
        .into_iter()
        .chain(parameters.flat_map(|(name, value)| in_value(name, value, false)))
        .chain(in_path)
        .collect()
}

/// A number, a word, a path, a reference to a variable or to code, or a placeholder.
fn is_ordinary(value: &str) -> bool {
    let is_word = value.len() < 13 && value.chars().all(|c| c.is_ascii_lowercase());
    let is_number = value.len() < 16 && value.chars().all(|c| c.is_ascii_digit());
    let is_file = [".json", ".key", ".p12", ".pem", ".sock"].iter().any(|end| value.ends_with(end));
    // One in 64 keys in Base64 begins with a slash too.
    let is_path = ["./", "../", "~/"].iter().any(|start| value.starts_with(start))
        || (value.starts_with('/') && (value.contains(['.', '-', '_']) || !is_random(value)));
    let is_reference =
        ["${", "$(", "{{", "<", "ENV[", "os.", "process.env"].iter().any(|it| value.starts_with(it))
            || value
                .strip_prefix('$')
                .is_some_and(|name| name.chars().all(|c| c.is_ascii_uppercase() || c == '_'));
    value.len() < SHORTEST
        || is_word
        || is_number
        || is_file
        || is_path
        || is_reference
        || is_placeholder(value)
}

fn is_snake_case(value: &str) -> bool {
    value.contains('_') && value.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
}

fn is_placeholder(value: &str) -> bool {
    let repeats = |word: &str| word.chars().all(|c| word.starts_with(c));
    let is_filler =
        |word: &str| repeats(word) || is_among(word.trim_end_matches(['1', '2', '3']), PLACEHOLDERS);
    value.split(['-', '_', '.', ' ']).all(is_filler)
}

/// Whether it has a long run that no person would type.
fn is_random(value: &str) -> bool {
    value.split(|c: char| !c.is_ascii_alphanumeric()).any(|run| {
        let count = |is: fn(&u8) -> bool| run.bytes().filter(is).count();
        let (digits, capitals) = (count(u8::is_ascii_digit), count(u8::is_ascii_uppercase));
        run.len() >= 12 && ((1..run.len()).contains(&digits) || (4..run.len()).contains(&capitals))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const MADE_UP: &str = "9f3a7c1e5b2d8046aa";

    fn found(name: &str, text: &str) -> Vec<String> {
        let mut values: Vec<_> = in_file(name.as_ref(), text).into_iter().map(|(_, value)| value).collect();
        values.dedup();
        values
    }

    #[test]
    fn a_credential_is_found_however_its_file_is_written() {
        for text in [
            "PORT=3000\r\nAPI_TOKEN=%\r\n",
            "export DB_PASSWORD=\"%\" # mine",
            "SECRET_KEY_BASE = '%'",
            "stripe:\n  api_key: %\n",
            r#"{"port":1,"db":{"clientSecret":"%"}}"#,
            "//npm.example/:_authToken=%",
            "machine x.example login me password %",
            "<server><password>%</password></server>",
            "DATABASE_URL=postgres://app:%@localhost/app",
            "FEED=https://x.example/a?page=1&api_key=%",
            "SLACK_WEBHOOK_URL=https://x.example/services/%",
            "Authorization: \"Bearer %\"",
        ] {
            assert_eq!(found("settings", &text.replace('%', MADE_UP)), [MADE_UP], "{text}");
        }
        assert_eq!(found("master.key", &format!("{MADE_UP}\n")), [MADE_UP]);
        assert_eq!(found(".env", &format!("OPENAI=sk-{MADE_UP}")), [format!("sk-{MADE_UP}")]);
        assert_eq!(found(".env", "DB=mysql://app:s3cr3t@db.example/app"), ["s3cr3t@db.example"]);
        assert_eq!(found(".env", "SMTP_PASS='correct horse battery'"), ["correct horse battery"]);
    }

    #[test]
    fn a_dotenv_value_runs_to_the_end_of_its_line() {
        for value in ["Madeup'x9Q2k7Lm4", "Mk<9madeupQ2k7Lm4", "abcd efgh ijkl mnop"] {
            assert_eq!(found(".env", &format!("export DB_PASSWORD={value} # mine\r\n")), [value]);
        }
    }

    #[test]
    fn each_value_of_a_connection_string_is_judged() {
        for text in
            ["DB=Server=db;Password=%;Database=app", "BUS=\"Endpoint=sb://x.example/;AccessKey=%;A=b\""]
        {
            assert!(found(".env", &text.replace('%', MADE_UP)).contains(&MADE_UP.into()), "{text}");
        }
    }

    #[test]
    fn a_key_in_snake_case_is_a_name_unless_more_says_otherwise() {
        assert_eq!(found(".env", "PARTITION_KEY=customer_id\nTOKEN_STORAGE_KEY=access_token_v2"), [""; 0]);
        for text in ["API_KEY=purple_otter", "SECRET_KEY=purple_otter", &format!("MAPS_KEY=live_{MADE_UP}")] {
            assert_eq!(found(".env", text).len(), 1, "{text}");
        }
    }

    #[test]
    fn a_private_key_is_known_by_its_lines() {
        let lines = ["A1".repeat(32), "b2".repeat(32)];
        let key = format!("-----BEGIN PRIVATE KEY-----\n{}\n-----END PRIVATE KEY-----\n", lines.join("\n"));
        assert_eq!(found("dev.pem", &key), lines);
        assert_eq!(in_value("ACCOUNT", &serde_json::json!({ "private_key": key }).to_string(), false), lines);
        assert_eq!(found("dev.pem", &key.replace("PRIVATE KEY", "CERTIFICATE")), [""; 0]);
    }

    #[test]
    fn an_ordinary_value_is_no_secret() {
        let text = format!(
            "PORT=3000\nNODE_ENV=development\nAUTH_URL=http://localhost:3000/auth\nAUTH_PROVIDER=keycloak-oidc-v2\n\
             TOKEN_TTL=86400000\nDB_PASSWORD=postgres\nAPI_KEY=your-api-key-here\nJWT_SECRET=${{OTHER}}\n\
             DATABASE_URL=postgres://test:test@db/test\nSSH_KEY=~/.ssh/id_ed25519\nREVISION={MADE_UP}\n\
             NEXT_PUBLIC_MAPS_KEY={MADE_UP}\nCACHE_KEY=shop-cart\nTOKEN=xxxxxxxxxxxx\nPASSWORD=password123\n\
             GIT_CONFIG_KEY_0=credential.helper\n"
        );
        assert_eq!(found(".env", &text), [""; 0]);
        assert_eq!(found("REVISION", MADE_UP), [""; 0]);
        for (name, value) in
            [("PGHOST", "db.staging.x.example"), ("TARGET", "eu-west-1"), ("AGENT", "/tmp/ssh-a1/2")]
        {
            assert_eq!(in_value(name, value, true), [""; 0]);
        }
        assert_eq!(in_value("STAGING", MADE_UP, true), [MADE_UP]);
    }
}
