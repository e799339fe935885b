use orchestrate::job::JobDir;
use orchestrate::session;

fn main() -> anyhow::Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match &arguments.iter().map(String::as_str).collect::<Vec<_>>()[..] {
        ["keep", dir] => session::keep(&JobDir(dir.into())),
        ["ask", text] => session::ask(std::env::var("ORCHESTRATE_OUTBOX")?.as_ref(), text),
        _ => anyhow::bail!("usage: orchestrate keep DIR | ask TEXT"),
    }
}
