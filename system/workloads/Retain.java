import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.util.ArrayList;
import java.util.List;
import java.util.SplittableRandom;

/**
 * Keeps a known number of bytes on request, among garbage.
 *
 * <p>Usage: {@code java Retain [SECRET]}. Each line on standard input is a command and a number of MiB,
 * and is answered with a line. What is kept holds the secret.
 * <pre>
 * keep N     keeps N MiB more in {@code keep}, and makes four times as much garbage in {@code waste}
 * scatter N  keeps N MiB more in {@code scatter}, each object under a deep stack of its own
 * collect 0  asks for a collection of the whole heap
 * </pre>
 */
public final class Retain {
    static final List<Object> KEPT = new ArrayList<>();
    static volatile Object sink;

    static void keep(byte[] secret) {
        byte[] kept = new byte[1008];
        System.arraycopy(secret, 0, kept, 0, secret.length);
        KEPT.add(kept);
    }

    static void waste() {
        sink = new long[126];
    }

    static void scatter(int depth, SplittableRandom random) {
        if (depth == 0) {
            KEPT.add(new byte[16 * 1024 - 16]);
        } else if (random.nextBoolean()) {
            scatter(depth - 1, random);
        } else {
            scatter(depth - 1, random);
        }
    }

    public static void main(String[] args) throws Exception {
        byte[] secret = String.join("", args).getBytes();
        KEPT.add(new Thread(new ThreadGroup(new String(secret)), "unstarted"));
        SplittableRandom random = new SplittableRandom(1);
        BufferedReader input = new BufferedReader(new InputStreamReader(System.in));
        for (String line = input.readLine(); line != null; line = input.readLine()) {
            String[] words = line.split(" ");
            int kibibytes = Integer.parseInt(words[1]) << 10;
            switch (words[0]) {
                case "keep" -> {
                    for (int count = 0; count < 5 * kibibytes; count++) {
                        if (count % 5 == 0) {
                            keep(secret);
                        } else {
                            waste();
                        }
                        // In a faster burst the probe would skip most samples to stay within its budget.
                        if (count % 1024 == 0) {
                            Thread.sleep(1);
                        }
                    }
                }
                case "scatter" -> {
                    for (int count = 0; count < kibibytes / 16; count++) {
                        scatter(400, random);
                    }
                }
                default -> System.gc();
            }
            System.out.println("{}");
        }
    }
}
