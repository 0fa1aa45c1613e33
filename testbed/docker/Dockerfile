# A stand-in for Hermes' official image: its uid, paths and entry point, and s6 as it behaves under s6-overlay.
# Hermes' own code registers the gateway with s6, and starts it.
FROM statedb-base
COPY rootfs /
COPY slow_exit.py /opt/hermes/.venv/lib/python3.11/site-packages/
RUN echo 'import slow_exit' >/opt/hermes/.venv/lib/python3.11/site-packages/slow_exit.pth \
 && sed -i 's#/opt/hermes\b#/opt/hermes/.venv#' /opt/hermes/.venv/bin/hermes /opt/hermes/.venv/bin/activate \
 && for name in svc svscanctl svstat; do mv /usr/bin/s6-$name /command/; done \
 && userdel agent && userdel ops && useradd --uid 10000 --home-dir /opt/data hermes
ENV HERMES_HOME=/opt/data PATH=/opt/hermes/.venv/bin:/usr/sbin:/usr/bin
ENV AWS_EC2_METADATA_DISABLED=true
VOLUME /opt/data
ENTRYPOINT ["/init", "/opt/hermes/docker/main-wrapper.sh"]
