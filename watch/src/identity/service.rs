//! Chooses the service that a JVM belongs to, and its version.
//!
//! The name must be the same from one release to the next, and differ between unrelated programs.

use std::io::{self, BufReader, Read, Seek, SeekFrom};
use std::path::Path;

use rustix::fs::OFlags;
use zip::ZipArchive;

use super::kubernetes::Pod;
use crate::jvm::Jvm;

/// The settings that state a name, the strongest first. Each is also read as its environment
/// variable, which is in capitals with `_` for `.`.
const NAME_SETTINGS: [&str; 6] = [
    "otel.service.name",
    "dd.service",
    "pyroscope.application.name",
    "spring.application.name",
    "quarkus.application.name",
    "micronaut.application.name",
];

/// Names of jars, and of classes with no package, that are too common to tell programs apart.
const COMMON_NAMES: [&str; 14] = [
    "app",
    "application",
    "demo",
    "exec",
    "java",
    "main",
    "quarkus-run",
    "root",
    "run",
    "runner",
    "server",
    "service",
    "webapp",
    "app-runner",
];

/// The jars and main classes of servers that only launch the application.
const LAUNCHERS: [&str; 14] = [
    "bootstrap",
    "start",
    "jboss-modules",
    "org.springframework.boot.loader.",
    "org.apache.catalina.startup.",
    "org.eclipse.jetty.start.",
    "org.eclipse.jetty.xml.XmlConfiguration",
    "org.jboss.modules.Main",
    "io.quarkus.bootstrap.runner.",
    "io.vertx.core.Launcher",
    "io.ktor.server.",
    "play.core.server.",
    "org.apache.karaf.main.Main",
    "clojure.main",
];

const MANIFEST: &str = "META-INF/MANIFEST.MF";
const MANIFEST_BYTES: u64 = 64 << 10;

/// The most that is read of a jar, which is enough for about 40,000 entries. The list of entries is
/// held in memory, so a huge jar could otherwise bloat the agent.
const JAR_BYTES: u64 = 4 << 20;

#[derive(Debug, Default, PartialEq)]
pub(super) struct Service {
    pub name: Option<String>,
    pub version: Option<String>,
}

impl Service {
    /// `main` is the main class or the jar's name, and `jar` is the path that the command gave.
    pub fn of(jvm: &Jvm, main: Option<&str>, jar: Option<&str>, pod: Option<&Pod>) -> Self {
        let own = main.map(Self::of_main).unwrap_or_default();
        let described = || {
            let is_own_jar = |_: &&str| own.name.as_deref().is_none_or(|name| !is_launcher(name));
            let manifest = manifest(jvm, jar.filter(is_own_jar));
            manifest.map_or_else(Self::default, |text| Self::of_manifest(&text))
        };
        let is_telling = |name: &&String| !is_common(name) && !is_launcher(name);
        let found = match own.name.as_ref().filter(is_telling) {
            Some(_) => Self::default(),
            None => described(),
        };
        let tomcat = || {
            Some(jvm.option("-Dcatalina.base=")?.rsplit('/').find(|part| !part.is_empty())?.into())
        };
        let names = [
            stated(jvm, &NAME_SETTINGS, "service.name"),
            own.name.as_ref().filter(is_telling).cloned(),
            found.name,
            pod.map(|pod| pod.workload().into()),
            tomcat(),
            own.name,
        ];
        let versions =
            [stated(jvm, &["dd.version"], "service.version"), own.version, found.version];
        Self {
            name: names.into_iter().flatten().find(|name| is_plain(name)),
            version: versions.into_iter().flatten().find(|version| is_plain(version)),
        }
    }

    /// `shop-1.2.3.jar` is `shop`, at version `1.2.3`.
    fn of_main(main: &str) -> Self {
        let file = [".jar", ".war", ".java"].iter().find_map(|end| main.strip_suffix(end));
        let starts_version = |rest: &str| {
            let rest = rest.strip_prefix('v').unwrap_or(rest);
            let after = rest.trim_start_matches(|character: char| character.is_ascii_digit());
            let digits = rest.len() - after.len();
            // A date or a build number is a version too, but the 2 of `node-2` is not.
            digits >= 6 || digits > 0 && after.starts_with('.')
        };
        let split = file.and_then(|file| {
            let mut marks = file.match_indices(['-', '_']).map(|(index, _)| index);
            let index = marks.find(|index| *index > 0 && starts_version(&file[index + 1..]))?;
            Some((&file[..index], &file[index + 1..]))
        });
        let (name, version) = split.unzip();
        Self { name: Some(name.or(file).unwrap_or(main).into()), version: version.map(Into::into) }
    }

    fn of_manifest(text: &str) -> Self {
        // A long value goes on in the next line, after a space. The main section ends at an empty line.
        let text = text.replace("\r\n", "\n").replace("\n ", "");
        let value = |key: &str| {
            let mut lines = text.lines().take_while(|line| !line.is_empty());
            lines
                .find_map(|line| Some(line.strip_prefix(key)?.strip_prefix(':')?.trim().to_owned()))
        };
        let names =
            ["Implementation-Title", "Start-Class", "Main-Class"].into_iter().filter_map(value);
        let name =
            names.into_iter().find(|name| is_plain(name) && !is_common(name) && !is_launcher(name));
        Self { name, version: value("Implementation-Version") }
    }
}

fn is_common(name: &str) -> bool {
    let in_example = name.strip_prefix("com.example.demo.").is_some();
    in_example || COMMON_NAMES.iter().any(|common| name.eq_ignore_ascii_case(common))
}

fn is_launcher(name: &str) -> bool {
    LAUNCHERS.iter().any(|own| name == *own || own.ends_with('.') && name.starts_with(own))
}

/// Whether text can be used as a name or a version. This rejects placeholders that a build never
/// filled in, such as `${NAME}` and `@name@`.
fn is_plain(name: &str) -> bool {
    let is_usable = |character: char| !character.is_control() && !"{}@".contains(character);
    (1..=heapgauge_model::limits::IDENTIFIER_BYTES).contains(&name.len())
        && name.trim() == name
        && name.chars().all(is_usable)
}

/// The value of the first of `settings` that is set, as an argument, a system property or an
/// environment variable. Failing that, the value of OpenTelemetry's resource `attribute`.
fn stated(jvm: &Jvm, settings: &[&str], attribute: &str) -> Option<String> {
    let read = |setting: &str| {
        let variable = || jvm.process.variable(&setting.to_uppercase().replace('.', "_"));
        let value =
            jvm.option(&format!("--{setting}=")).or_else(|| jvm.option(&format!("-D{setting}=")));
        Some(value.or_else(variable)?.trim().to_owned()).filter(|value| is_plain(value))
    };
    settings.iter().find_map(|setting| read(setting)).or_else(|| {
        let variable = || jvm.process.variable("OTEL_RESOURCE_ATTRIBUTES");
        let attributes = jvm.option("-Dotel.resource.attributes=").or_else(variable)?;
        let mut pairs = attributes.split(',').filter_map(|pair| pair.split_once('='));
        pairs.find(|(key, _)| key.trim() == attribute).map(|(_, value)| value.trim().to_owned())
    })
}

/// Reads the manifest in `jar`. With no jar, it looks for an unpacked one in the JVM's working
/// folder.
fn manifest(jvm: &Jvm, jar: Option<&str>) -> Option<String> {
    let folder = std::fs::read_link(jvm.process.path("cwd")).ok()?;
    let path = folder.join(Path::new(jar.unwrap_or(MANIFEST)));
    let file = jvm.process.open_in_root(&path, OFlags::RDONLY).ok()?;
    file.metadata().ok().filter(|metadata| metadata.is_file())?;
    if jar.is_none() {
        return io::read_to_string(file.take(MANIFEST_BYTES)).ok();
    }
    let mut archive = ZipArchive::new(LimitedReader(BufReader::new(file).take(JAR_BYTES))).ok()?;
    io::read_to_string(archive.by_name(MANIFEST).ok()?.take(MANIFEST_BYTES)).ok()
}

/// A reader with a limit on the total bytes read, however it seeks in between.
struct LimitedReader<R>(io::Take<R>);

impl<R: Read> Read for LimitedReader<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer)
    }
}

impl<R: Seek> Seek for LimitedReader<R> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.get_mut().seek(position)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn service(name: &str, version: &str) -> Service {
        let [name, version] = [name, version].map(|text| (!text.is_empty()).then(|| text.into()));
        Service { name, version }
    }

    #[test]
    fn a_version_leaves_a_jars_name_and_other_numbers_stay() {
        for (main, name, version) in [
            ("shop-1.2.3.jar", "shop", "1.2.3"),
            ("shop-api-0.0.1-SNAPSHOT-runner.jar", "shop-api", "0.0.1-SNAPSHOT-runner"),
            ("shop_v2.1.war", "shop", "v2.1"),
            ("shop-20261229.jar", "shop", "20261229"),
            ("s3-sync-2.jar", "s3-sync-2", ""),
            ("shop-v2.jar", "shop-v2", ""),
            ("-1.0.jar", "-1.0", ""),
            ("com.acme.v_1.Main", "com.acme.v_1.Main", ""),
        ] {
            assert_eq!(Service::of_main(main), service(name, version));
        }
    }

    #[test]
    fn a_manifest_gives_its_title_or_else_the_class_that_it_starts() {
        let launcher = "Main-Class: org.springframework.boot.loader.launch.JarLauncher\r\n";
        for (text, name, version) in [
            ("Implementation-Title: Shop API\r\nImplementation-Version: 2\r\n", "Shop API", "2"),
            (
                "Implementation-Title: demo\r\nStart-Class: com.acme.Sh\r\n op\r\n",
                "com.acme.Shop",
                "",
            ),
            ("Implementation-Title: ${project.name}\r\n", "", ""),
            ("\r\nName: org/lib/\r\nImplementation-Title: lib\r\n", "", ""),
        ] {
            assert_eq!(Service::of_manifest(&format!("{launcher}{text}")), service(name, version));
        }
    }
}
