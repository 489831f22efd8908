//! Variants by command: what `--setup NAME=COMMAND` and its kin make of an experiment.

use indexmap::IndexSet;
use ringlab_engine::options::{BACKEND, BINARY, SERVER, SETUP, TEARDOWN};
use ringlab_engine::param::Param;
use ringlab_engine::{Entry, Error, Result};

use super::draft::{Draft, Setting, Variant, overlay};
use crate::model::bounds::MOST_VARIANTS;
use crate::model::command;
use crate::model::template::ServerTemplate;
use crate::text;

impl Setting {
    /// Its parameter, if that names something to run in this workload.
    pub(super) fn command_param(&self, workload: &Entry) -> Option<&'static Param> {
        workload.command_params().find(|param| param.name == self.name)
    }

    /// An empty command runs nothing, and an empty server or binary is ringlab's own.
    pub(super) fn is_empty_command(&self, workload: &Entry) -> bool {
        self.command_param(workload).is_some() && self.text.trim().is_empty()
    }

    /// Refuses a command that can't be split into words.
    pub(super) fn check_command(&self) -> Result<()> {
        if self.name == BINARY.name || self.text.trim().is_empty() {
            return Ok(());
        }
        let shown = text::shorten(&self.text, 200);
        let checked = if self.name == SERVER.name {
            ServerTemplate::parse(&self.text).map(drop)
        } else {
            command::words(&self.text).map(drop)
        };
        checked.map_err(|problem| self.error(format!("`{shown}`: {problem}")))
    }

    /// A warning, if it is a command that won't do what it seems to.
    pub(super) fn command_doubt(&self, workload: &Entry) -> Option<String> {
        let param = self.command_param(workload).filter(|param| param.name != BINARY.name)?;
        let warning = command::doubt(param, &self.text)?;
        Some(self.place.iter().map(|place| format!("{place}: ")).chain([warning]).collect())
    }
}

impl Variant {
    /// Its own settings, over those of its experiment.
    pub(super) fn laid_over(&self, draft: &Draft) -> Vec<Setting> {
        let (workload, mut settings) = (&draft.workload, draft.settings.clone());
        // The experiment's binary is then for the variants that have ringlab's own server.
        if self.has_server(workload) && !draft.variants.iter().all(|own| own.has_server(workload)) {
            settings.retain(|own| own.name != BINARY.name || own.command_param(workload).is_none());
        }
        overlay(&mut settings, &self.settings, workload);
        settings
    }

    pub(super) fn has_commands(&self, workload: &Entry) -> bool {
        self.settings.iter().any(|own| own.command_param(workload).is_some())
    }

    fn setting(&self, param: &Param) -> Option<&Setting> {
        self.settings.iter().find(|own| own.name == param.name)
    }

    fn has_server(&self, workload: &Entry) -> bool {
        self.setting(&SERVER).is_some_and(|server| {
            server.command_param(workload).is_some() && !server.is_empty_command(workload)
        })
    }
}

/// Makes variants of the `NAME=…` flags, and notes in each draft which flags that has used up.
pub(super) fn add_variants(drafts: &mut [Draft], flags: &[Setting]) -> Result<()> {
    let variants = drafts.iter().flat_map(|draft| &draft.variants);
    let of_file: IndexSet<String> = variants.map(|variant| variant.name.clone()).collect();
    for draft in &mut *drafts {
        let has_own_variants = !draft.variants.is_empty();
        add_named(draft, flags, &of_file)?;
        refuse_stray_teardown(draft)?;
        let is_backend_first = match flags.iter().position(|flag| flag.name == BACKEND.name) {
            Some(at) => !has_own_variants && !flags[..at].iter().any(|own| draft.has_absorbed(own)),
            None => true,
        };
        add_backends(draft, flags, is_backend_first)?;
    }
    refuse_excess(drafts.iter().map(|draft| draft.variants.len()).sum())
}

fn refuse_excess(variants: usize) -> Result<()> {
    if variants > MOST_VARIANTS {
        let most = text::counted(MOST_VARIANTS, "variant");
        return Err(Error::Usage(format!("a run has at most {most} in all; name fewer")));
    }
    Ok(())
}

fn add_named(draft: &mut Draft, flags: &[Setting], of_file: &IndexSet<String>) -> Result<()> {
    let workload = draft.workload;
    for flag in flags.iter().filter(|flag| flag.command_param(&workload).is_some()) {
        let Some((name, command)) = split_name(&flag.text, of_file) else {
            check_unnamed(flag, flags)?;
            continue;
        };
        if name.is_empty() {
            return Err(flag.error(format!("`{}` has no name before its =; give one", flag.text)));
        }
        let setting = Setting::flag(&flag.name, command.trim());
        setting.check_command()?;
        draft.absorbed.push(flag.clone());
        let Some(variant) = draft.variants.iter_mut().find(|own| own.name == name) else {
            // Unless it is another experiment's.
            if !of_file.contains(name) {
                draft.variants.push(Variant { name: name.to_owned(), settings: vec![setting] });
                refuse_excess(draft.variants.len())?;
            }
            continue;
        };
        match variant.settings.iter().find(|own| setting.displaces(own, &workload)) {
            Some(Setting { place: None, .. }) => {
                return Err(flag.error(format!(
                    "the name '{name}' is given twice; change one, or join two commands with sh -c"
                )));
            }
            Some(own) => {
                return Err(flag.error(format!(
                    "the variant '{name}' is defined by its {}; give another name, or edit the file",
                    own.name
                )));
            }
            None => variant.settings.push(setting),
        }
    }
    Ok(())
}

/// The name and the command. In `env A=b ./x` or `./x=y` what is before the `=` is no name, so
/// only a file can make one that has a space.
fn split_name<'a>(text: &'a str, of_file: &IndexSet<String>) -> Option<(&'a str, &'a str)> {
    let (name, command) = text.split_once('=')?;
    let name = name.trim();
    let is_word = !name.contains(|c: char| c.is_whitespace() || "'\"\\".contains(c))
        && !name.starts_with(['.', '/', '~']);
    (is_word || of_file.contains(name)).then_some((name, command))
}

/// A command without a name holds for all points, as any other flag does.
fn check_unnamed(flag: &Setting, flags: &[Setting]) -> Result<()> {
    let rival = if flags.iter().filter(|other| other.name == flag.name).count() > 1 {
        "others"
    } else if flag.name == SERVER.name
        && !flag.text.is_empty()
        && flags.iter().any(|other| other.name == BACKEND.name)
    {
        "--backend"
    } else {
        return flag.check_command();
    };
    let is_plain = |c: char| c.is_alphanumeric() || c == ' ';
    if let Some((name, _)) =
        flag.text.split_once('=').filter(|(name, _)| name.chars().all(is_plain))
        && !name.starts_with("env ")
    {
        return Err(flag.error(format!(
            "`{}` needs a name to be compared with {rival}; a name is one word, such as {}",
            flag.text,
            name.trim().replace(' ', "-")
        )));
    }
    Err(flag.error(format!(
        "`{}` needs a name to be compared with {rival}; write one word and = in front, as in {}",
        flag.text,
        text::shell_word(&format!("mine={}", flag.text))
    )))
}

/// A slip in a teardown's name would make one more variant, and leave a set-up in force.
fn refuse_stray_teardown(draft: &Draft) -> Result<()> {
    let runs = |setting: &&Setting| {
        setting.command_param(&draft.workload).is_some() && !setting.text.is_empty()
    };
    let mut all = draft.variants.iter();
    let stray = all.clone().find_map(|variant| match &variant.settings[..] {
        [only] if only.name == TEARDOWN.name && only.place.is_none() && runs(&only) => {
            Some((&variant.name, only))
        }
        _ => None,
    });
    let lacking = all.find(|own| {
        own.setting(&SETUP).as_ref().is_some_and(runs) && own.setting(&TEARDOWN).is_none()
    });
    let Some(((name, teardown), lacking)) = stray.zip(lacking) else { return Ok(()) };
    Err(teardown.error(format!(
        "only this flag names '{name}', and the set-up of '{0}' has no teardown; write '{0}=…', or \
         add --setup '{name}=' if it is a variant of its own",
        lacking.name
    )))
}

/// Beside an outside server each backend becomes a variant, so that all stand in one table.
fn add_backends(draft: &mut Draft, flags: &[Setting], is_first: bool) -> Result<()> {
    let workload = draft.workload;
    let given = flags.iter().chain(&draft.settings).find(|own| own.name == BACKEND.name);
    let servers = draft.variants.iter().filter(|own| own.has_server(&workload)).count();
    let Some(given) = given.filter(|_| servers > 0).cloned() else { return Ok(()) };
    let backends = given.values(&BACKEND)?;
    let with_each = |variant: &Variant| -> Vec<Variant> {
        let with = |backend: String| {
            let name = match backends.len() {
                _ if variant.name.is_empty() => backend.clone(),
                1 => variant.name.clone(),
                _ => format!("{} {backend}", variant.name),
            };
            let backend = Setting { text: backend, ..given.clone() };
            Variant { name, settings: [&variant.settings[..], &[backend]].concat() }
        };
        backends.iter().map(ToString::to_string).map(with).collect()
    };
    let is_open = |own: &Variant| !own.has_server(&workload) && own.setting(&BACKEND).is_none();
    let variants = &mut draft.variants;
    if servers == variants.len() {
        let at = if is_first { 0 } else { servers };
        variants.splice(at..at, with_each(&Variant { name: String::new(), settings: Vec::new() }));
    } else if variants.iter().any(is_open) {
        let expand = |own: &Variant| if is_open(own) { with_each(own) } else { vec![own.clone()] };
        *variants = variants.iter().flat_map(expand).collect();
    } else {
        return Ok(());
    }
    let mut names = IndexSet::new();
    if let Some(Variant { name, .. }) = variants.iter().find(|own| !names.insert(&own.name)) {
        let problem = format!("this makes a variant '{name}', and there is one; rename that");
        return Err(given.error(problem));
    }
    draft.absorbed.push(given);
    Ok(())
}
