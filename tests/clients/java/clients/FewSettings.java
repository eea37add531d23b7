package clients;

import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/** Has a broker refuse most topic settings, as managed services do. */
public final class FewSettings implements CreateTopicPolicy {
  private static final Set<String> ALLOWED =
      Set.of("cleanup.policy", "retention.ms", "retention.bytes");

  @Override
  public void validate(RequestMetadata request) {
    if (!request.topic().startsWith("__consumer")
        && !ALLOWED.containsAll(request.configs().keySet())) {
      throw new PolicyViolationException("only " + ALLOWED + " may be set");
    }
  }

  @Override
  public void configure(Map<String, ?> configs) {}

  @Override
  public void close() {}
}
