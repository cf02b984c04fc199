import java.util.Random;

/**
 * Brings about every kind of collection: {@code Collect ROUNDS}, with -Xmx64m. It keeps half of the heap in
 * use, replaces that all the time, and calls System.gc() twice. It prints the bytes that it allocated.
 *
 * <p>It is written for JDK 8, so that any JDK can compile it.
 */
public final class Collect {
    static final Object[] KEPT = new Object[3000];
    static volatile Object sink;

    public static void main(String[] arguments) throws Exception {
        int rounds = Integer.parseInt(arguments[0]);
        Random random = new Random(1);
        long bytes = 0;
        for (int round = 1; round <= rounds; round++) {
            for (int step = 0; step < 300; step++) {
                KEPT[random.nextInt(KEPT.length)] = new byte[10_000];
                sink = new byte[10_000];
                bytes += 2 * 10_016;
            }
            if (round == rounds / 2 || round == rounds) {
                Thread.getAllStackTraces();
                System.gc();
            }
            Thread.sleep(2);
        }
        System.out.println("{\"bytes\": " + bytes + "}");
    }
}
