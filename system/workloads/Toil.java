import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.SplittableRandom;

/**
 * Does a fixed amount of {@link Library}'s work on request.
 *
 * <p>Usage: {@code java Toil}. For each number on standard input it runs that many rounds, the same
 * ones each time, and prints the bytes that they allocated.
 */
public final class Toil {
    public static void main(String[] args) throws Exception {
        var bean = (com.sun.management.ThreadMXBean) java.lang.management.ManagementFactory.getThreadMXBean();
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            long before = bean.getCurrentThreadAllocatedBytes();
            SplittableRandom random = new SplittableRandom(1);
            for (int left = Integer.parseInt(line); left > 0; left--) {
                round(random);
            }
            System.out.println("{\"bytes\":" + (bean.getCurrentThreadAllocatedBytes() - before) + "}");
        }
    }

    static void round(SplittableRandom random) {
        Library.sink = Library.xml(random);
        for (int count = 0; count < 10; count++) {
            Library.sink = Library.collections(random);
        }
        for (int count = 0; count < 100; count++) {
            Library.sink = Library.text(random);
        }
    }
}
