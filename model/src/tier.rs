//! Tells application code from libraries and the platform, in order to find the frame of a stack
//! that the user can change.

use std::fmt;
use std::sync::{Arc, LazyLock};

use foldhash::HashMap;

use crate::Frame;

/// The JDK, and the runtimes of the other languages that run on it.
const PLATFORM: &str = "java javax jdk sun com.sun com.oracle org.graalvm org.w3c org.xml \
    scala kotlin kotlinx clojure groovy groovyjarjarasm org.codehaus.groovy org.apache.groovy \
    org.jruby org.python";

/// Well-known libraries, frameworks, build tools and agents.
const LIBRARIES: &str = "jakarta org.apache org.eclipse org.springframework org.hibernate org.jboss \
    org.wildfly org.xnio org.glassfish org.jvnet org.codehaus org.osgi \
    io.netty io.grpc io.undertow io.vertx io.quarkus io.smallrye io.micronaut io.helidon io.ktor \
    io.dropwizard io.javalin io.reactivex io.projectreactor reactor rx org.reactivestreams \
    akka play cats zio fs2 io.circe com.typesafe com.twitter com.linecorp.armeria com.netflix \
    com.google.common com.google.gson com.google.protobuf com.google.inject com.google.api \
    com.google.cloud com.google.auth com.amazonaws software.amazon com.azure com.microsoft \
    com.fasterxml tools.jackson com.ctc.wstx com.alibaba com.squareup okhttp3 okio retrofit2 feign \
    com.esotericsoftware com.thoughtworks com.jayway org.json org.yaml org.jsoup org.dom4j org.jdom2 \
    org.h2 org.hsqldb org.sqlite org.postgresql org.mariadb com.mysql oracle com.ibm com.zaxxer \
    com.mchange io.agroal io.r2dbc org.jooq org.jdbi org.mybatis org.flywaydb liquibase \
    com.mongodb org.bson com.datastax redis.clients io.lettuce org.redisson com.rabbitmq \
    org.elasticsearch org.opensearch co.elastic org.rocksdb com.hazelcast org.infinispan \
    org.ehcache net.sf com.github.benmanes com.github.luben org.xerial net.jpountz \
    org.slf4j ch.qos net.logstash io.micrometer io.prometheus io.opentelemetry com.codahale brave \
    zipkin2 datadog com.datadog com.newrelic com.dynatrace io.sentry io.pyroscope one.profiler \
    io.github.resilience4j io.vavr io.swagger io.jsonwebtoken com.nimbusds org.bouncycastle \
    org.conscrypt net.bytebuddy javassist org.objectweb org.aspectj org.objenesis org.antlr \
    org.thymeleaf freemarker org.quartz org.joda org.agrona org.jctools org.HdrHistogram com.lmax \
    it.unimi gnu.trove graphql picocli org.junit junit org.testng org.mockito org.assertj \
    org.hamcrest org.jacoco org.scalatest org.openjdk.jmh org.gradle worker.org.gradle";

/// Parts of the names of classes that the JVM and frameworks generate. Such classes have no source
/// code to change.
const GENERATED: [&str; 6] =
    ["$$Lambda", "CGLIB$$", "ByGuice$$", "$ByteBuddy.", "$HibernateProxy.", "$MockitoMock."];

static PACKAGES: LazyLock<HashMap<&str, Tier>> = LazyLock::new(|| {
    let tiers = [(PLATFORM, Tier::Platform), (LIBRARIES, Tier::Library)].into_iter();
    tiers.flat_map(|(names, tier)| names.split_whitespace().map(move |name| (name, tier))).collect()
});

/// Whose code a frame is. The higher the tier, the more easily the user can change the code.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Tier {
    /// The JDK, a language's runtime, generated code, or a native library.
    Platform,
    /// Someone else's library.
    Library,
    /// The user's own code.
    Application,
}

impl Tier {
    /// The name that is shown.
    pub fn as_str(self) -> &'static str {
        ["platform", "library", "application"][self as usize]
    }
}

/// The packages that make up an application. If none are named, everything that is not the platform
/// or a known library counts as the application.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AppPackages(Arc<[String]>);

impl AppPackages {
    /// The label in which an instance lists its application's packages.
    pub const LABEL: &str = "app_packages";

    /// Reads a list such as `com.acme, org.example.*`. An entry can also name a single class.
    pub fn parse(text: &str) -> Self {
        let names = text.split(|c: char| c == ',' || c == ';' || c.is_whitespace());
        let names =
            names.map(|name| name.replace('/', ".").trim_end_matches(['*', '.']).to_owned());
        Self(names.filter(|name| !name.is_empty()).collect())
    }

    /// Whether none were named.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The tier of a function, given as `package.Class.method`.
    pub fn tier(&self, function: &str) -> Tier {
        let is_stand_in = function.starts_with('(') || function == "unknown";
        let is_generated =
            function.contains('$') && GENERATED.iter().any(|mark| function.contains(mark));
        if is_stand_in || is_generated || is_machine_code(function) {
            return Tier::Platform;
        }
        let holds = |package: &String| {
            function.strip_prefix(package).is_some_and(|rest| rest.starts_with(['.', '$']))
        };
        if self.0.iter().any(holds) {
            return Tier::Application;
        }
        let mut packages = function.match_indices('.').take(3).map(|(end, _)| &function[..end]);
        let unlisted = if self.is_empty() { Tier::Application } else { Tier::Library };
        packages.find_map(|package| PACKAGES.get(package).copied()).unwrap_or(unlisted)
    }

    /// The index of a stack's origin: its innermost frame of the application, or else of a library.
    pub fn origin(&self, frames: &[Frame]) -> Option<usize> {
        let mut library = None;
        // In a stack of Java methods, a frame without a class is a stub of the JVM or a function of
        // the kernel. It is skipped, or it would pass for application code.
        let has_class = |frame: &Frame| frame.function.as_str().contains('.');
        let has_methods = frames.iter().any(has_class);
        for (index, frame) in frames.iter().enumerate() {
            if has_methods && !has_class(frame) {
                continue;
            }
            match self.tier(frame.function.as_str()) {
                Tier::Application => return Some(index),
                Tier::Library => library = library.or(Some(index)),
                Tier::Platform => {}
            }
        }
        library
    }
}

/// async-profiler names a native frame after its library, as in `libz.so.1.deflateInit2_`.
pub(crate) fn is_machine_code(function: &str) -> bool {
    let is_library = ["lib", "ld-", "/"].iter().any(|start| function.starts_with(start));
    is_library && (function.contains(".so.") || function.contains(".dylib."))
}

impl fmt::Display for AppPackages {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.join(","))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_origin_is_the_innermost_frame_of_the_highest_tier() {
        for (app, stack, expected) in [
            ("", "java.lang.String.format shop.Orders.label shop.Main.main", Some(1)),
            ("", "java.util.Arrays.copyOf org.h2.Row.copy scala.List.map Main.main", Some(3)),
            ("", "java.util.Arrays.copyOf org.h2.Row.copy org.apache.catalina.Valve.go", Some(1)),
            ("", "java.util.Arrays.copyOf java.lang.Thread.run", None),
            (
                "",
                "java.lang.Long.valueOf shop.A$$Lambda.apply jdk.proxy.$Proxy.f shop.A.f",
                Some(3),
            ),
            ("", "libz.so.1.deflateInit2_ java.util.zip.Deflater.init library.A.f", Some(2)),
            ("", "jbyte_arraycopy java.util.Arrays.copyOf shop.A.f", Some(2)),
            ("", "inner outer", Some(0)),
            ("", "javafoo.A.f shop.A.f", Some(0)),
            ("shop", "vendor.A.f shopping.B.f shop.C.f", Some(2)),
            (" org/apache/kafka/*; x ", "java.util.A.f vendor.A.f org.apache.kafka.B.f", Some(2)),
            ("shop.Cart", "shop.Carts.f shop.Cart$Line.f", Some(1)),
            ("absent", "java.util.A.f vendor.A.f", Some(1)),
        ] {
            let frames = stack.split(' ').map(|name| Frame { function: name.into(), line: 1 });
            let origin = AppPackages::parse(app).origin(&Vec::from_iter(frames));
            assert_eq!(origin, expected, "{stack}");
        }
    }
}
