import java.io.BufferedReader;
import java.io.ByteArrayInputStream;
import java.io.InputStreamReader;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.math.MathContext;
import java.nio.charset.StandardCharsets;
import java.time.Instant;
import java.time.ZoneId;
import java.time.ZonedDateTime;
import java.time.format.DateTimeFormatter;
import java.util.ArrayList;
import java.util.List;
import java.util.Map;
import java.util.SplittableRandom;
import java.util.TreeMap;
import java.util.function.Function;
import java.util.regex.Pattern;
import java.util.stream.Collectors;
import javax.xml.parsers.DocumentBuilderFactory;
import javax.xml.transform.TransformerFactory;
import javax.xml.transform.dom.DOMSource;
import javax.xml.transform.stream.StreamResult;

/**
 * Runs the JDK's own libraries on random input, for counts that a heap histogram can check.
 *
 * <p>Usage: {@code java Library xml|text|collections THREADS MEBIBYTES}. It waits for a line on
 * standard input, has each thread allocate its share, prints a line, and exits when the input closes.
 */
public final class Library {
    private static final Pattern PAIR = Pattern.compile("(\\w+)=(\\d+(?:\\.\\d+)?)");

    static volatile Object sink;

    static Object xml(SplittableRandom random) {
        StringBuilder text = new StringBuilder("<orders>");
        for (int order = random.nextInt(50, 400); order > 0; order--) {
            text.append("<order id='").append(random.nextInt()).append("'><item>").append(word(random))
                    .append("</item><price currency='EUR'>").append(random.nextInt(9999)).append("</price></order>");
        }
        try {
            var bytes = text.append("</orders>").toString().getBytes(StandardCharsets.UTF_8);
            var document = DocumentBuilderFactory.newDefaultInstance().newDocumentBuilder()
                    .parse(new ByteArrayInputStream(bytes));
            var out = new StringWriter();
            TransformerFactory.newDefaultInstance().newTransformer()
                    .transform(new DOMSource(document), new StreamResult(out));
            return out.toString();
        } catch (Exception e) {
            throw new IllegalStateException(e);
        }
    }

    static Object text(SplittableRandom random) {
        var time = Instant.ofEpochMilli(random.nextLong(1L << 41)).atZone(ZoneId.of("Europe/Paris"));
        StringBuilder line = new StringBuilder();
        for (int field = random.nextInt(1, 6); field > 0; field--) {
            line.append(String.format("%s=%.3f ", word(random), random.nextDouble(1e4)));
        }
        BigDecimal sum = BigDecimal.ONE;
        for (var matcher = PAIR.matcher(line); matcher.find(); ) {
            sum = sum.add(new BigDecimal(matcher.group(2))).divide(BigDecimal.valueOf(7), MathContext.DECIMAL128);
        }
        return List.of(sum, ZonedDateTime.parse(time.format(DateTimeFormatter.ISO_ZONED_DATE_TIME)));
    }

    static Object collections(SplittableRandom random) {
        List<String> words = new ArrayList<>();
        for (int count = random.nextInt(5, 300); count > 0; count--) {
            words.add(word(random));
        }
        Map<Integer, List<String>> byLength = words.stream().map(String::toUpperCase).distinct().sorted()
                .collect(Collectors.groupingBy(String::length, TreeMap::new, Collectors.toList()));
        return byLength.values().stream().flatMap(List::stream)
                .collect(Collectors.toMap(Function.identity(), word -> List.of(word.split("E"))));
    }

    private static String word(SplittableRandom random) {
        char[] letters = new char[random.nextInt(2, 24)];
        for (int i = 0; i < letters.length; i++) {
            letters[i] = (char) ('a' + random.nextInt(26));
        }
        return new String(letters);
    }

    public static void main(String[] args) throws Exception {
        Function<SplittableRandom, Object> task = Map.<String, Function<SplittableRandom, Object>>of(
                "xml", Library::xml, "text", Library::text, "collections", Library::collections).get(args[0]);
        int threads = Integer.parseInt(args[1]);
        long bytesEach = (Long.parseLong(args[2]) << 20) / threads;
        var bean = (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
        sink = task.apply(new SplittableRandom());

        var input = new BufferedReader(new InputStreamReader(System.in));
        input.readLine();
        List<Thread> workers = new ArrayList<>();
        for (int id = 0; id < threads; id++) {
            workers.add(new Thread(() -> {
                var random = new SplittableRandom();
                while (bean.getCurrentThreadAllocatedBytes() < bytesEach) {
                    sink = task.apply(random);
                }
            }, "library-" + id));
        }
        workers.forEach(Thread::start);
        for (Thread worker : workers) {
            worker.join();
        }
        System.out.println("{}");
        while (input.readLine() != null) {
            // The caller takes its second histogram now.
        }
    }
}
