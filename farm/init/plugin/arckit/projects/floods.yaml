name: River Level Warning Network
split: held_in
organisation: a regional flood authority covering four catchments
summary: 620 river gauges move from dial-up telemetry to a low-power radio network, and feed forecasts that warn 96,000 homes. The telephone lines are being withdrawn.
budget: £3.8m capital and £420k a year
deadline: every gauge moved in 20 months, with no work on site from November to February
rules: [Civil Contingencies Act 2004, Environmental Information Regulations, NCSC Cyber Assessment Framework]
conflict: Hydrologists want a reading every minute, while field operations need batteries that last five years.
variables:
  decision: LoRaWAN, cellular or satellite links for upland gauges
  process: turning a gauge reading into a public warning
  capability: sensor telemetry and flood forecasting
  ai_system: flash-flood nowcasting model
  data_product: river level time series
  domain: environmental monitoring
principles:
  - [Work in the worst weather, Warnings must go out when mains power and one network have failed.]
  - [Open by default, Readings are published under an open licence.]
  - [A person issues the warning, Forecasts advise the duty officer and never replace them.]
stakeholders:
  - [Director of Flood Resilience, high, An inquiry found that a warning came 40 minutes late, Give two hours of notice for 90% of floods]
  - [Principal Hydrologist, medium, Steep catchments peak between readings, Get a reading every five minutes in a flood]
  - [Field Operations Manager, medium, Nine technicians cover 620 sites, Visit each site at most once a year]
  - [Emergency Planning Lead, high, Rescue teams are sent to the wrong villages, See a shared forecast map within five minutes]
  - [Farmers' Representative, low, False alarms make people move livestock for nothing, Keep false warnings under 15%]
requirements:
  BR: [No gauge goes silent when the telephone lines close., 90% of floods are warned of two hours ahead., Site visits fall by 40%.]
  FR:
    - A gauge reports every 15 minutes, and every 5 above its threshold.
    - A gauge stores 30 days of readings and sends them when its link returns.
    - Implausible readings are flagged and kept out of forecasts.
    - A duty officer approves a warning for an area in three steps or fewer.
    - Anyone can download readings through a public API.
  NFR-P: [A reading reaches the forecast within 60 seconds.]
  NFR-A: [The warning path is available 99.95% of the time and sites run 14 days without sun.]
  NFR-SEC: [Each gauge has its own key and accepts only signed firmware.]
  INT: [Rainfall radar is fetched from the weather service every five minutes., Warnings go to the national alert service in the Common Alerting Protocol.]
  DR: [Raw readings are kept for ever beside their corrections., Subscribers' contact details are confirmed every two years.]
entities:
  - [Gauge, "site, datum, firmware, battery level", not personal, life of the asset]
  - [Reading, "time, level, quality flag", not personal, permanent]
  - [Warning, "area, severity, issued time, approver", not personal, 20 years]
  - [Subscriber, "address, telephone, needs help to leave", personal, 2 years]
components:
  - [Warning console, web application for duty officers, 0.90, 0.42]
  - [Nowcasting, catchment models on a scheduler, 0.72, 0.18]
  - [Time-series store, managed database, 0.48, 0.68]
  - [Radio network, gateways on shared masts, 0.28, 0.57]
  - [Level sensors, radar gauges with solar power, 0.14, 0.78]
risks:
  - [Valleys have no radio coverage, 4, 4, Survey 60 upland sites before ordering]
  - [A storm takes out gateways when they are needed most, 3, 5, Give the 80 critical gauges a second link]
  - [New sensors break the historical record, 3, 3, Run old and new together for one winter]
decided: [Use non-contact radar gauges, pressure sensors in the river, They survive debris and need no entry to the water]
offers:
  - [£190k a year, a managed radio network with device management, covers only 82% of sites]
  - [£350k a year, satellite telemetry for all sites, readings can take four minutes to arrive]
design_gap: Gauges share one network key, against the requirement for a key each.
