# Two gateway replicas, on ports 8080 and 8081, in front of two vLLM servers with a GPU each.
#   MODEL=Qwen/Qwen3-8B docker compose -f docker/compose.yaml up --build
name: diglot

x-vllm: &vllm
  # Diglot's GPU image, since vLLM loads the logits processor from the diglot package.
  build: {context: .., dockerfile: docker/Dockerfile, target: gpu}
  entrypoint: [vllm, serve]
  command:
    - ${MODEL:-HuggingFaceTB/SmolLM2-135M-Instruct}
    - --port=8000
    - --max-logprobs=100
    - --structured-outputs-config.backend=guidance
    - --logits-processors=diglot.adapters.engines.vllm.processor:SamplingProcessor
  environment:
    HF_TOKEN:
    VLLM_NO_USAGE_STATS: "1"
  volumes: [models:/data]
  shm_size: 1g
  init: true
  restart: unless-stopped
  healthcheck:
    test:
      - CMD
      - python3
      - -c
      - import urllib.request as u; u.urlopen("http://127.0.0.1:8000/health", timeout=5)
    interval: 15s
    timeout: 10s
    start_period: 30m

services:
  vllm-0:
    <<: *vllm
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["0"], capabilities: [gpu]}]

  vllm-1:
    <<: *vllm
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, device_ids: ["1"], capabilities: [gpu]}]

  gateway:
    build: {context: .., dockerfile: docker/Dockerfile, target: slim}
    command: [--upstream=http://vllm-0:8000, --upstream=http://vllm-1:8000]
    environment:
      HF_TOKEN:
      DIGLOT_API_KEY:
    volumes: [models:/data]
    ports: ["127.0.0.1:8080-8081:80"]
    deploy: {replicas: 2}
    depends_on:
      vllm-0: {condition: service_healthy}
      vllm-1: {condition: service_healthy}
    init: true
    restart: unless-stopped
    stop_grace_period: 40s  # Longer than Diglot's drain of 30 s.

volumes:
  models:
