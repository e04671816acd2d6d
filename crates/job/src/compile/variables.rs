//! Fills in `env.NAME`, and notes each value that it hands out as a secret.

use serde_json::Value;

use crate::{
    Environment, Mistake, Secrets,
    job::Stream,
    json,
    request::{basic, percent_decoded},
    secrets::password_in,
    template::{Bit, Root, Scope, Slot, Template, fields, unset},
};

/// The variables that a stream names. Keys that are detected later, from what a server says, can reach no others.
pub fn mentioned(stream: &Stream, environment: &Environment) -> Environment {
    let text = Value::Object(stream.keys.clone()).to_string().replace("\\\"", "\"");
    let names =
        text.match_indices("env").filter_map(|(at, word)| fields(&text[at + word.len()..]).0.into_iter().next());
    names.filter_map(|name| Some((name.clone(), environment.get(&name)?))).collect()
}

pub struct Variables<'a> {
    environment: &'a Environment,
    secrets: &'a Secrets,
    pub constants: Scope<'static>,
}

impl<'a> Variables<'a> {
    pub fn new(name: &str, environment: &'a Environment, secrets: &'a Secrets) -> Self {
        let constants =
            Scope::default().with(Root::Stream, Some(json::quote(name))).with(Root::Env, Some(environment.json()));
        Self { environment, secrets, constants }
    }

    /// Checks that the variables of these slots are set, and makes their values secrets. `place` is what they are sent as.
    pub fn claim<'s>(&self, slots: impl Iterator<Item = &'s Slot>, place: Option<&str>) -> Result<(), String> {
        let slots: Vec<_> = slots.collect();
        for variable in slots.iter().flat_map(|slot| &slot.references).filter(|reference| reference.root == Root::Env) {
            let name = &variable.path[0];
            match self.environment.get(name) {
                Some(value) => self.secrets.add(value.trim(), place.and(Some(name)), place.unwrap_or_default()),
                None if slots.iter().any(|slot| slot.is_guarded && slot.references.contains(variable)) => {}
                None => return Err(unset(variable)),
            }
        }
        Ok(())
    }

    fn text(&self, source: &str, place: Option<&str>) -> Result<String, String> {
        let template = Template::parse(source, &[Root::Env, Root::Stream])?;
        self.claim(template.sketch().iter().filter_map(Bit::slot), place)?;
        Ok(template.text(&self.constants)?.unwrap_or_default())
    }

    /// The value of a key that is not sent, such as a path. It may be a URL with a password.
    pub fn fill(&self, key: &'static str, source: &str) -> Result<String, Mistake> {
        let text = self.text(source, None).map_err(Mistake::at(key))?;
        if let Some(rest) = text.find("://").map(|at| &text[at..])
            && let Some(password) = password_in(rest)
        {
            self.secrets.add(&percent_decoded(&rest[password]), None, "password");
        }
        if text.trim().is_empty() { Err(Mistake::new(key, "it is empty")) } else { Ok(text) }
    }

    /// Fills each string of a value.
    pub fn fill_all(&self, key: &'static str, value: &Value) -> Result<Value, Mistake> {
        Ok(match value {
            Value::String(text) if text.contains("{{") => self.fill(key, text)?.into(),
            Value::Array(all) => all.iter().map(|one| self.fill_all(key, one)).collect::<Result<_, _>>()?,
            Value::Object(all) => {
                all.iter().map(|(name, one)| Ok((name.clone(), self.fill_all(key, one)?))).collect::<Result<_, _>>()?
            }
            other => other.clone(),
        })
    }

    /// A credential under `auth`, which is a secret also when it is literal.
    pub fn credential(&self, label: &str, source: &str) -> Result<String, Mistake> {
        let text = self.text(source, Some(label)).map_err(Mistake::at("auth"))?.trim().to_owned();
        self.secrets.add(&text, Some(label), label);
        if text.is_empty() { Err(Mistake::new("auth", format!("{label} is empty"))) } else { Ok(text) }
    }

    pub fn basic(&self, pair: &str) -> Result<String, Mistake> {
        Ok(basic(&self.text(pair, Some("password")).map_err(Mistake::at("auth"))?, self.secrets))
    }
}
