const data = JSON.parse(byId("data").textContent);
const followers = [startPlayer(data.map(({ player }) => player))];
if (byId("slider")) followers.push(startSlider(data.map(({ slider }) => slider)));
document.querySelectorAll(".coefficients").forEach(startTable);

function showTarget() {
  const menu = byId("target");
  const target = menu?.selectedIndex ?? 0;
  for (const part of document.querySelectorAll("[data-target]")) part.hidden = Number(part.dataset.target) !== target;
  for (const name of document.querySelectorAll(".target-name")) name.textContent = menu.options[target].textContent;
  for (const follow of followers) follow(target);
}

byId("target")?.addEventListener("input", showTarget);
addEventListener("pageshow", showTarget);
showTarget();
