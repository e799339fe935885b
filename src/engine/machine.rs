//! The machine that a run depends on overnight: its battery and its sleep.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

pub fn on_battery() -> bool {
    if cfg!(target_os = "macos") {
        let status = Command::new("pmset").args(["-g", "batt"]).output();
        return status.is_ok_and(|status| String::from_utf8_lossy(&status.stdout).contains("Battery Power"));
    }
    let mut supplies = fs::read_dir("/sys/class/power_supply").into_iter().flatten().flatten();
    supplies.any(|supply| {
        let read = |name| fs::read_to_string(supply.path().join(name)).unwrap_or_default();
        // A mouse has a battery too.
        read("status").trim() == "Discharging" && read("scope").trim() != "Device"
    })
}

/// Keeps the machine from sleeping, where it can be asked. The helper reads a pipe, so it ends when this process does.
pub fn keep_awake() -> Option<Child> {
    let argv: &[&str] = match cfg!(target_os = "macos") {
        true => &["caffeinate", "-i", "cat"],
        false => &["systemd-inhibit", "--what=idle:sleep", "--who=orchestrate", "--why=A run is live", "cat"],
    };
    let mut helper = Command::new(argv[0]);
    helper.args(&argv[1..]).stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
    helper.process_group(0).spawn().ok()
}

/// In a debug build, `ORCHESTRATE_CRASH_AT=N` kills the engine just before or after its Nth durable step.
pub fn crash_point(is_durable: bool) {
    use std::sync::atomic::{AtomicU32, Ordering};
    static PASSED: AtomicU32 = AtomicU32::new(0);
    if cfg!(debug_assertions) && is_durable {
        let number = PASSED.fetch_add(1, Ordering::Relaxed) + 1;
        if std::env::var("ORCHESTRATE_CRASH_AT").is_ok_and(|at| at == number.to_string()) {
            let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
        }
    }
}

/// In a debug build, `ORCHESTRATE_PANIC_IN=NAME` makes the first helper thread that comes here with that name panic.
pub fn panic_point(name: &str) {
    static HAS_PANICKED: std::sync::atomic::AtomicBool = std::sync::atomic::AtomicBool::new(false);
    if cfg!(debug_assertions) && std::env::var("ORCHESTRATE_PANIC_IN").is_ok_and(|chosen| chosen == name) {
        assert!(HAS_PANICKED.swap(true, std::sync::atomic::Ordering::Relaxed), "a test asked for this");
    }
}
