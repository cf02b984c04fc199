import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.SplittableRandom;

/**
 * Keeps a collector busy on request, and is idle otherwise.
 *
 * <p>Usage: {@code java Churn}. For each number on standard input it replaces that many MiB of a
 * 20 MiB cache, asks for one full collection and one thread dump, and prints a line. It exits when
 * the input closes.
 */
public final class Churn {
    public static void main(String[] args) throws Exception {
        byte[][] cache = new byte[20_000][];
        SplittableRandom random = new SplittableRandom(1);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            for (long left = Long.parseLong(line) << 10; left > 0; left--) {
                cache[random.nextInt(cache.length)] = new byte[random.nextInt(2048)];
            }
            System.gc();
            Thread.getAllStackTraces();
            System.out.println("{}");
        }
    }
}
