//! The `replay` command.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use tempfile::TempDir;

use crate::harness::{HOUR, assert_has, epoch, file, parse};
use crate::wire::*;

/// A directory with a config, in which the command runs.
struct Replay(TempDir);

struct Run {
    code: Option<i32>,
    stdout: String,
    stderr: String,
}

impl Replay {
    fn new(keys: Value) -> Self {
        let dir = TempDir::new().unwrap();
        std::fs::write(dir.path().join("config.json"), file(keys).to_string()).unwrap();
        Self(dir)
    }

    fn command(&self, args: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_wa-channel"));
        command.current_dir(&self.0).args(["replay", "--config", "config.json"]);
        command.args(args.split_whitespace());
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    fn run(&self, args: &str, input: impl AsRef<[u8]>) -> Run {
        std::fs::write(self.0.path().join("input"), input).unwrap();
        let output = self.command(args).arg("input").output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
        Run { code: output.status.code(), stdout, stderr }
    }
}

impl Run {
    /// One field of every event of a kind.
    fn all(&self, event: &str, field: &str) -> Vec<Value> {
        let events = self.stdout.lines().map(parse::<Value>).filter(|line| line["event"] == event);
        events.map(|line| line[field].clone()).collect()
    }
}

fn lines(values: impl IntoIterator<Item = Value>) -> String {
    values.into_iter().map(|value| format!("{value}\n")).collect()
}

fn nudge() -> Value {
    json!({"do": "send", "session": JOB_SESSION, "to": ANA, "text": "**Done?**"})
}

#[test]
fn json_output_tells_what_became_of_each_value() {
    let input = lines([
        nudge(),
        json!({"do": "restart"}),
        json!({"do": "alias", "lid": ANA_LID, "phone": ANA}),
        json!({"do": "answer", "text": "Good"}),
        dm(ANA_LID, "yes").id("M1").quoting("OUT1").at(epoch()).0,
        dm(STRANGER, "hi").id("M2").0,
        json!({"do": "poll", "session": JOB_SESSION, "to": ANA, "question": "Go?", "options": ["a", "b"]}),
    ]);
    let run = Replay::new(json!({"threadBindings": {}}))
        .run("--json --start 2027-01-04T09:00:00Z", input);
    assert_eq!((run.code, run.stderr.as_str()), (Some(0), ""));
    let turn = json!({
        "id": "M1", "kind": "message", "account": "default", "chat": ANA_LID, "sender": ANA,
        "agentId": "main", "sessionKey": JOB_SESSION, "matchedBy": "thread-binding", "body": "yes",
        "quotedId": "OUT1", "timestamp": epoch().timestamp(), "history": [], "attempt": 1,
    });
    for (field, value) in turn.as_object().unwrap() {
        assert_eq!(run.all("turn", field), std::slice::from_ref(value), "{field}");
    }
    for (event, field, values) in [
        ("sent", "text", &["*Done?*", "Good"][..]),
        ("sent", "id", &["OUT1", "OUT2"]),
        ("read", "id", &["M1"]),
        ("acked", "id", &["M1", "M2"]),
        ("dropped", "reason", &["not-allowed"]),
        ("refused", "reason", &["action-disabled"]),
    ] {
        assert_eq!(run.all(event, field), values);
    }
}

#[test]
fn the_clock_follows_timestamps_and_waits_but_never_goes_back() {
    let wait = json!({"do": "wait", "seconds": 25 * 3600});
    let input =
        lines([dm(ANA, "a").at(epoch()).0, wait, dm(ANA, "b").at(epoch()).0, dm(ANA, "c").0]);
    let run = Replay::new(json!({})).run("--json", input);
    assert_eq!(run.all("dropped", "reason"), ["stale"]);
    assert_eq!(
        run.all("turn", "timestamp"),
        [epoch(), epoch() + HOUR * 25].map(|time| time.timestamp())
    );
}

#[test]
fn the_account_and_the_linked_number_come_from_flags_and_steps() {
    let note = || dm(ME, "note").by_us().0;
    let input = lines([note(), json!({"do": "account", "id": "home", "self": [OWNER]}), note()]);
    let run = Replay::new(json!({"selfChatMode": true}))
        .run(&format!("--json --account Work --self {ME}"), input);
    assert_eq!([run.all("turn", "account"), run.all("dropped", "account")], [["work"], ["home"]]);
}

#[test]
fn a_state_directory_carries_threads_to_the_next_run() {
    let replay = Replay::new(json!({"threadBindings": {}}));
    replay.run("--state state", lines([nudge()]));
    let run = replay.run("--json --state state", lines([dm(ANA, "yes").quoting("OUT1").0]));
    assert_eq!(run.all("turn", "sessionKey"), [JOB_SESSION]);
}

#[test]
fn output_for_people_is_aligned_and_escapes_control_characters() {
    let input = lines([dm(ANA, "a\u{1b}[2J\nb\u{202e}").0, dm(STRANGER, "hi").0]);
    let run = Replay::new(json!({})).run("", input);
    assert_has(&run.stdout, &format!(r"{ANA_SESSION} (default): a\u{{1b}}[2J\nb\u{{202e}}"));
    let column = |word| run.stdout.lines().find_map(|line| line.find(word)).unwrap();
    assert_eq!(column(ANA), column("not-allowed"));
}

#[test]
fn values_may_be_pretty_printed_batched_or_in_utf16() {
    let [a, b, c] = ["a", "b", "c"].map(|text| dm(ANA, text).0);
    let text =
        format!("\u{feff}{a:#}\n\n{:#}{}", json!([b]), json!({"type": "notify", "messages": [c]}));
    let utf16 = text.replace('\n', "\r\n").encode_utf16().flat_map(u16::to_le_bytes).collect();
    for input in [text.into_bytes(), utf16] {
        let run = Replay::new(json!({})).run("--json", input);
        assert_eq!(run.all("turn", "body"), ["a", "b", "c"]);
        assert_eq!(run.code, Some(0));
    }
}

#[test]
fn a_bad_value_is_named_once_by_its_line_and_the_rest_runs() {
    let pretty = format!("{:#}", dm(ANA, "broken").0);
    for (bad, cause) in [
        (b"not json".to_vec(), "not JSON"),
        (b"{\"key\":{\"remoteJid\":".to_vec(), "not JSON"),
        (b"{\"key\":{\"remoteJid\":\"155".to_vec(), "not JSON"),
        (pretty.replacen(':', "", 1).into_bytes(), "not JSON"),
        (pretty.as_bytes()[..pretty.len() / 2].to_vec(), "not JSON"),
        (b"{\"hello\":1}".to_vec(), "key"),
        (b"{\"do\":\"dance\"}".to_vec(), "dance"),
        (b"\"\xff\"".to_vec(), "UTF-8"),
        (vec![b'x'; 17 << 20], "16 MiB"),
    ] {
        let [before, after] = ["before", "after"].map(|text| lines([dm(ANA, text).0]).into_bytes());
        let run = Replay::new(json!({})).run("--json", [before, bad, b"\n".into(), after].concat());
        assert_eq!(run.all("turn", "body"), ["before", "after"]);
        assert_eq!((run.code, run.stderr.lines().count()), (Some(1), 1), "{}", run.stderr);
        assert_has(&run.stderr, "line 2");
        assert_has(&run.stderr, cause);
    }
}

#[test]
fn a_value_past_a_limit_is_refused_in_few_words_and_the_next_runs() {
    let huge = "x".repeat(1 << 20);
    let wrapped = r#"{"ephemeralMessage":{"message":"#.repeat(50_000) + "{}" + &"}}".repeat(50_000);
    let nudge_with = |field: &str, value: Value| {
        let mut step = nudge();
        step[field] = value;
        step.to_string()
    };
    for (bad, cause) in [
        (format!(r#"{{"message":{wrapped}}}"#), "16 wrappers"),
        (dm(ANA, "hi").id(&huge).0.to_string(), "512 bytes"),
        (dm(ANA, "hi").quoting(&huge).0.to_string(), "512 bytes"),
        (format!("[{}]", "\n".repeat(1_000_000)), "1,000,000 lines"),
        (nudge_with("session", json!(huge)), "512 bytes"),
        (nudge_with("text", json!(huge.clone() + "x")), "1 MiB"),
        (nudge_with("text", json!(vec![0; 250_000])), "250,000 values"),
        (nudge_with(&huge, json!(0)), "unknown field"),
    ] {
        let run = Replay::new(json!({})).run("--json", bad + "\n" + &lines([dm(ANA, "next").0]));
        assert_eq!(run.all("turn", "body"), ["next"], "{cause}");
        let said = run.stderr + &run.stdout;
        assert!(said.len() < 2000, "{cause}");
        assert_has(said, cause);
    }
}

#[test]
fn a_bad_config_or_command_line_exits_with_two_and_a_warning_does_not() {
    for (keys, args, code, complaint) in [
        (json!({"dmPolcy": "open"}), "", 2, "channels.whatsapp.dmPolcy"),
        (json!({}), "--self nobody", 2, "--self"),
        (json!({}), "--start yesterday", 2, "--start"),
        (json!({"name": "Bot"}), "", 0, "channels.whatsapp.name"),
    ] {
        let run = Replay::new(keys).run(args, "");
        assert_eq!((run.code, run.stdout.as_str()), (Some(code), ""));
        assert_has(run.stderr, complaint);
    }
}

#[test]
fn output_comes_before_more_input_and_a_closed_pipe_ends_the_run_quietly() {
    let replay = Replay::new(json!({}));
    let mut child = replay.command("--json").spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    writeln!(stdin, "{}", dm(ANA, "first").0).unwrap();
    let mut output = BufReader::new(child.stdout.take().unwrap()).lines();
    assert!(output.any(|line| parse::<Value>(&line.unwrap())["body"] == "first"));
    drop(output);
    while writeln!(stdin, "{}", dm(ANA, "more").0).is_ok() {}
    let ended = child.wait_with_output().unwrap();
    assert_eq!((ended.status.code(), ended.stderr), (Some(0), Vec::new()));
}
