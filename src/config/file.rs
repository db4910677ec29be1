//! Reads OpenClaw's config file into a [`Config`].

mod channel;
mod moved;
mod routing;

use std::{fs::File, io::Read, path::Path, str::FromStr};

use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use super::{Config, ConfigError, json5};

const MAX_BYTES: usize = 16 << 20;

type Object = Map<String, Value>;

impl Config {
    /// Reads an `openclaw.json` (JSON5) file of up to 16 MiB. This blocks while it reads.
    ///
    /// ```no_run
    /// let config = wa_channel::Config::from_path("openclaw.json")?;
    /// config.warnings().iter().for_each(|warning| eprintln!("{warning}"));
    /// # Ok::<(), wa_channel::config::ConfigError>(())
    /// ```
    ///
    /// # Errors
    /// If the file cannot be read, or has a bad value or an unknown key in a section of ours.
    pub fn from_path(path: impl AsRef<Path>) -> Result<Self, ConfigError> {
        let path = path.as_ref();
        let unreadable = |error: &dyn std::fmt::Display| {
            ConfigError::new("", format!("cannot read {}: {error}", path.display()))
        };
        let mut bytes = Vec::new();
        File::open(path)
            .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
            .map_err(|error| unreadable(&error))?;
        check_size(bytes.len())?;
        match encoding_rs::UTF_8.decode(&bytes) {
            (text, _, false) => text.parse(),
            _ => Err(unreadable(&"it is not Unicode text; save it as UTF-8")),
        }
    }
}

impl FromStr for Config {
    type Err = ConfigError;

    /// Reads JSON5 text, as [`Config::from_path`] does a file.
    fn from_str(text: &str) -> Result<Self, ConfigError> {
        check_size(text.len())?;
        let file = json5::parse(text)?;
        let mut config = Self { warnings: moved::warnings(&file), ..Self::default() };
        let mut root = section(Some(file), "")?;
        routing::read_agents(&mut config, root.remove("agents"))?;
        routing::read_session(&mut config, root.remove("session"))?;
        routing::read_bindings(&mut config, root.remove("bindings"))?;
        channel::read(&mut config, root.remove("channels"), root.remove("accessGroups"))?;
        config.checked()
    }
}

fn check_size(bytes: usize) -> Result<(), ConfigError> {
    if bytes > MAX_BYTES {
        return Err(ConfigError::new("", "the config is over the limit of 16 MiB"));
    }
    Ok(())
}

/// An object whose unknown keys are ignored. An include could hold a restriction, so it is not.
fn section(value: Option<Value>, path: &str) -> Result<Object, ConfigError> {
    let object = match value {
        None => Object::new(),
        Some(Value::Object(object)) => object,
        Some(_) => return Err(ConfigError::new(path, "expected an object, in { }")),
    };
    if object.contains_key("$include") {
        return Err(ConfigError::new(path, "`$include` is not followed; put its contents here"));
    }
    Ok(object)
}

/// Deserializes the value at `path`, with errors that name the full path and the nearest name.
fn typed<T: DeserializeOwned>(value: Value, path: &str) -> Result<T, ConfigError> {
    typed_beside(value, path, &[])
}

/// As [`typed`], where `siblings` are more valid keys, which the caller has taken out.
fn typed_beside<T: DeserializeOwned>(
    value: Value,
    path: &str,
    siblings: &[&str],
) -> Result<T, ConfigError> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let inner = error.path().to_string();
        let path = match inner.as_str() {
            "." => path.to_owned(),
            _ if inner.starts_with('[') => format!("{path}{inner}"),
            _ => format!("{path}.{inner}"),
        };
        // serde quotes the name that it found, then those that it expected.
        let words = [
            ("a nonzero usize", "a whole number above zero"),
            ("a nonzero u32", "a whole number above zero"),
            ("u32", "a whole number"),
            ("f64", "a number"),
        ];
        let problem = words.iter().fold(error.inner().to_string(), |problem, (rust, plain)| {
            problem.replace(&format!("expected {rust}"), &format!("expected {plain}"))
        });
        let mut names = problem.split('`').skip(1).step_by(2);
        let given = names.next().unwrap_or_default();
        if problem.starts_with("unknown field") {
            let error = ConfigError::new(path, format!("unknown key `{given}`"));
            return error.suggest(given, names.chain(siblings.iter().copied()));
        }
        let error = ConfigError::new(path, problem.replace("unknown variant", "unknown value"));
        if problem.starts_with("unknown variant") { error.suggest(given, names) } else { error }
    })
}

/// A string, or a number that stands for its digits.
fn text_of(value: &Value, path: &str) -> Result<String, ConfigError> {
    match value {
        Value::String(text) => Ok(text.clone()),
        Value::Number(number) if number.is_u64() => Ok(number.to_string()),
        _ => Err(ConfigError::new(path, "expected an address")),
    }
}
