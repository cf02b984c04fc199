//! Spells classes as Java source does, and the same way in every process.

/// The name of every virtual thread, since they are too many to tell apart.
pub const VIRTUAL_THREADS: &str = "(virtual threads)";

/// What follows one of these in a generated class's name differs from run to run.
const GENERATED: [&str; 11] = [
    "$$Lambda",
    "CGLIB$$",
    "ByGuice$$",
    "$ByteBuddy$",
    "$HibernateProxy$",
    "$MockitoMock$",
    "_$$_jvst",
    "reflect.GeneratedMethodAccessor",
    "reflect.GeneratedConstructorAccessor",
    "reflect.GeneratedSerializationConstructorAccessor",
    ".$Proxy",
];

/// Turns the JVM's name for a class, such as `[Ljava/lang/String;`, into `java.lang.String[]`.
pub fn class(internal: &str) -> String {
    let element = internal.trim_start_matches('[');
    let dimensions = internal.len() - element.len();
    let element = match element {
        _ if dimensions == 0 => element,
        "B" => "byte",
        "C" => "char",
        "D" => "double",
        "F" => "float",
        "I" => "int",
        "J" => "long",
        "S" => "short",
        "Z" => "boolean",
        _ => element.strip_prefix('L').unwrap_or(element).trim_end_matches(';'),
    };
    stable(&element.replace('/', ".")) + &"[]".repeat(dimensions)
}

/// Leaves out the addresses, hashes and serial numbers of generated classes.
fn stable(name: &str) -> String {
    let generated = GENERATED.iter().filter_map(|mark| Some(name.find(mark)? + mark.len()));
    let address = ["+0x", ".0x", "_0x0"].iter().filter_map(|mark| name.find(mark));
    // No class in source starts with a digit; the JVM numbers anonymous ones that way.
    let numbered = name.rsplit_once('.').and_then(|(before, last)| {
        last.starts_with(|first: char| first.is_ascii_digit()).then_some(before.len())
    });
    let end = generated.chain(address).chain(numbered).min();
    match end.map(|end| name[..end].trim_end_matches('$')) {
        Some(name) if name.starts_with("jdk.proxy") => "jdk.proxy.$Proxy".to_owned(),
        stable => stable.unwrap_or(name).to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_spelled_as_in_source_and_lose_what_differs_between_runs() {
        for (internal, expected) in [
            ("java/util/HashMap$Node", "java.util.HashMap$Node"),
            ("[B", "byte[]"),
            ("[[Ljava/lang/String;", "java.lang.String[][]"),
            ("byte[]", "byte[]"),
            ("B", "B"),
            ("a/Outer$1", "a.Outer$1"),
            ("a/Predef$", "a.Predef$"),
            ("a/Main$$Lambda$12/0x0000000800c01234", "a.Main$$Lambda"),
            ("a/Main$$Lambda$12+0x0000000800c01234/1831932724", "a.Main$$Lambda"),
            ("a.Main$$Lambda.0x000000000b040210", "a.Main$$Lambda"),
            ("java/lang/invoke/LambdaForm$MH+0x00007f2/13", "java.lang.invoke.LambdaForm$MH"),
            ("java/lang/invoke/LambdaForm$DMH/1831932724", "java.lang.invoke.LambdaForm$DMH"),
            ("sun/reflect/GeneratedMethodAccessor7", "sun.reflect.GeneratedMethodAccessor"),
            ("com/sun/proxy/$Proxy31", "com.sun.proxy.$Proxy"),
            ("jdk/proxy2/$Proxy31", "jdk.proxy.$Proxy"),
            ("a/Cart$$EnhancerBySpringCGLIB$$4f1a", "a.Cart$$EnhancerBySpringCGLIB"),
            ("[La/Cart$HibernateProxy$x9Yz;", "a.Cart$HibernateProxy[]"),
        ] {
            assert_eq!(class(internal), expected);
        }
    }
}
